#include "replay/views/compare.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

#include "harness/data/element.hpp"
#include "replay/views/tally.hpp"

namespace ptxstep {
namespace {

/// A comparison goes by bands of rows, which bound the row sums held and are shared among threads.
constexpr std::uint64_t most_band_rows = 256 * kib;
constexpr std::uint64_t most_comparing_threads = 16;

/// The same page of two blobs, read only when asked for.
class PagePair {
 public:
  PagePair(const Blob& a, const Blob& b) : a_{.blob = a}, b_{.blob = b} {}

  void move_to(std::uint64_t index) {
    if (index_ != index) {
      index_ = index;
      a_.page = a_.blob.find_page(index);
      b_.page = b_.blob.find_page(index);
      a_.loaded = b_.loaded = false;
    }
  }

  bool both_zero() const { return a_.page == nullptr && b_.page == nullptr; }
  bool same() const {
    return both_zero() || (a_.page != nullptr && b_.page != nullptr && a_.page->id == b_.page->id);
  }
  const std::byte* a() { return load_side(a_); }
  const std::byte* b() { return load_side(same() ? a_ : b_); }

 private:
  struct Side {
    Blob blob;
    const Blob::Page* page = nullptr;
    bool loaded = false;
    Bytes bytes{};
  };

  const std::byte* load_side(Side& side) const {
    if (!side.loaded) {
      side.bytes.resize(side.blob.page_length(*index_));
      side.blob.read(*index_ * page_size, side.bytes);
      side.loaded = true;
    }
    return side.bytes.data();
  }

  Side a_;
  Side b_;
  std::optional<std::uint64_t> index_;
};

/// Compares bands of rows, on one thread.
class BandComparer {
 public:
  BandComparer(const BoundView& a, const Blob& b, const Tolerance& tolerance, Coverage coverage)
      : view_(a),
        tolerance_(tolerance),
        coverage_(coverage),
        element_size_(size_of(a.view().type)),
        common_elements_(std::min(a.contents().size(), b.size()) / element_size_),
        pages_(a.contents(), b) {}

  void compare_band(std::uint64_t first_row, std::uint64_t end_row) {
    row_sums_.assign(view_.view().is_vector() ? 0 : end_row - first_row, {});
    view_.for_each_run(first_row, end_row, [&](ElementRun run) {
      run.row -= first_row;
      compare_run(run);
    });
    for (const Magnitudes& sums : row_sums_) {
      tally_.add_to_norms(sums);
    }
  }

  const Tally& tally() const { return tally_; }

 private:
  void compare_run(ElementRun run) {
    const std::uint64_t per_page = page_size / element_size_;
    while (run.count != 0 && run.index < common_elements_) {
      const std::uint64_t page = run.index / per_page;
      const std::uint64_t end = std::min((page + 1) * per_page, common_elements_);
      ElementRun piece = run;
      piece.count = std::min(run.count, divide_up(end - run.index, run.stride));
      pages_.move_to(page);
      if (coverage_ == Coverage::Everything ? !pages_.both_zero() : !pages_.same()) {
        const std::size_t within = run.index % per_page * element_size_;
        tally_.add_pairs(view_.view().type,
                         {.a = pages_.a() + within,
                          .b = pages_.b() + within,
                          .run = piece,
                          .row_sum = row_sums_.empty() ? nullptr : &row_sums_[run.row]},
                         tolerance_);
      }
      run.index += piece.count * run.stride;
      run.row += piece.count * run.row_step;
      run.count -= piece.count;
    }
  }

  const BoundView& view_;
  Tolerance tolerance_;
  Coverage coverage_;
  std::size_t element_size_;
  std::uint64_t common_elements_;
  PagePair pages_;
  std::vector<Magnitudes> row_sums_;
  Tally tally_;
};

/// Enough rows for a band to read long stretches of memory, and so seldom share a page.
std::uint64_t rows_in_band(const BoundView& view) {
  const ViewKind kind = view.view().kind;
  if (kind != ViewKind::RowMajor && kind != ViewKind::Csr) {
    return most_band_rows;
  }
  const std::uint64_t mean_row_length = divide_up(view.element_count(), view.rows());
  return std::clamp<std::uint64_t>(mib / mean_row_length, 1, most_band_rows);
}

Tally tally_all_bands(const BoundView& a, const Blob& b, const Tolerance& tolerance,
                      Coverage coverage) {
  const bool all_zero = a.contents().pages().empty() && b.pages().empty();
  if (a.element_count() == 0 || all_zero) {
    return {};
  }
  const std::uint64_t band_rows = rows_in_band(a);
  std::atomic<std::uint64_t> next_row = 0;
  const auto work = [&] {
    BandComparer comparer(a, b, tolerance, coverage);
    for (std::uint64_t row = next_row.fetch_add(band_rows); row < a.rows();
         row = next_row.fetch_add(band_rows)) {
      comparer.compare_band(row, std::min(row + band_rows, a.rows()));
    }
    return comparer.tally();
  };
  const auto threads =
      std::min<std::uint64_t>({std::thread::hardware_concurrency(), most_comparing_threads,
                               divide_up(a.rows(), band_rows)});
  std::vector<std::future<Tally>> others;
  for (std::uint64_t i = 1; i < threads; ++i) {
    // Where no thread can be started, the work is deferred, and this thread will have done it.
    others.push_back(std::async(std::launch::async | std::launch::deferred, work));
  }
  Tally tally = work();
  for (auto& other : others) {
    tally.merge(other.get());
  }
  return tally;
}

std::uint64_t count_differing_bytes_outside(const BoundView& a, const Blob& b) {
  if (a.contents() == b) {
    return 0;
  }
  const std::uint64_t common = std::min(a.contents().size(), b.size());
  std::uint64_t count = std::max(a.contents().size(), b.size()) - common;
  PagePair pages(a.contents(), b);
  const auto count_gap = [&](std::uint64_t begin, std::uint64_t end) {
    while (begin < end) {
      const std::uint64_t stop = std::min(end, align_down(begin, page_size) + page_size);
      pages.move_to(begin / page_size);
      if (!pages.same()) {
        const std::byte* page_a = pages.a();
        const std::byte* page_b = pages.b();
        for (; begin < stop; ++begin) {
          count += page_a[begin % page_size] != page_b[begin % page_size] ? 1 : 0;
        }
      }
      begin = stop;
    }
  };

  const std::size_t size = size_of(a.view().type);
  const std::uint64_t whole_elements_end = align_down(common, size);
  std::uint64_t gap_begin = 0;
  a.for_each_run(0, a.rows(), [&](const ElementRun& run) {
    const std::uint64_t stretch = run.stride == 1 ? run.count : 1;
    for (std::uint64_t i = 0; i < run.count; i += stretch) {
      const std::uint64_t start = (run.index + i * run.stride) * size;
      count_gap(gap_begin, std::min(start, whole_elements_end));
      gap_begin = std::min(start + stretch * size, whole_elements_end);
    }
  });
  count_gap(gap_begin, common);
  return count;
}

ElementDifference describe_element_difference(const BoundView& a, const Blob& b,
                                              std::uint64_t index) {
  const View& view = a.view();
  const std::size_t size = size_of(view.type);
  const Bytes bytes_a = a.contents().read(index * size, size);
  const Bytes bytes_b = b.read(index * size, size);
  ElementDifference difference{.index = index,
                               .a = format_element(view.type, bytes_a),
                               .b = format_element(view.type, bytes_b),
                               .a_bits = format_element_bits(view.type, bytes_a),
                               .b_bits = format_element_bits(view.type, bytes_b)};
  const Coordinates place = a.locate(index);
  if (!view.is_vector()) {
    difference.row = place.row;
    difference.column = place.column;
  } else if (view.increment != 1 || view.offset != 0) {
    difference.position = place.row;
  }
  return difference;
}

}  // namespace

Comparison compare(const BoundView& a, const BoundView& b, const Tolerance& tolerance,
                   Coverage coverage) {
  if (a.view() != b.view()) {
    throw InternalError("cannot compare {} with {}", to_string(a.view()), to_string(b.view()));
  }
  const Tally tally = tally_all_bands(a, b.contents(), tolerance, coverage);
  Comparison comparison = tally.figures;
  comparison.elements = a.element_count();
  comparison.differing_bytes_outside = count_differing_bytes_outside(a, b.contents());
  if (tally.first_index != Tally::no_index) {
    comparison.first = describe_element_difference(a, b.contents(), tally.first_index);
  }
  return comparison;
}

double infinity_norm(const BoundView& view) {
  return tally_all_bands(view, view.contents(), {}, Coverage::Everything).figures.norm_a;
}

}  // namespace ptxstep
