#include "replay/views/compare.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <vector>

#include "base/parallel.hpp"
#include "base/progress.hpp"
#include "harness/data/element.hpp"
#include "replay/views/outside_bytes.hpp"
#include "replay/views/page_pair.hpp"
#include "replay/views/tally.hpp"

// A comparison is split into bands of rows, which limits the row sums in memory and spreads the
// work among threads. If there are too few bands, each is split into slabs of memory. The splits
// depend only on the view, so the results are the same on any number of cores.

namespace ptxstep {
namespace {

constexpr std::uint64_t max_band_rows = 256 * kib;
constexpr std::uint64_t min_slab_size = 4 * mib;

/// What all the threads of one comparison share.
struct ComparisonJob {
  const BoundView& a;
  const Blob& b;
  const Tolerance& tolerance;
  Coverage coverage;
  const PageRewriter& rewrite;
  OutsideBytes& outside;
};

/// The elements of some rows that lie in a range of indices.
struct ViewTile {
  std::uint64_t first_row = 0;
  std::uint64_t end_row = 0;
  std::uint64_t first_index = 0;
  std::uint64_t end_index = UINT64_MAX;
};

/// Short contiguous rows are joined into one run, since starting a run costs more than such a row.
bool has_short_adjoining_rows(const View& view) {
  return view.kind == ViewKind::RowMajor && view.pitch == view.columns && view.columns <= 128;
}

/// Compares tiles, on one thread.
class TileComparer {
 public:
  explicit TileComparer(const ComparisonJob& job)
      : job_(job),
        element_size_(size_of(job.a.view().type)),
        common_elements_(std::min(job.a.contents().size(), job.b.size()) / element_size_),
        joins_rows_(has_short_adjoining_rows(job.a.view())),
        pages_(job.a.contents(), job.b, job.rewrite) {}

  /// For a matrix, the results for the norms are in row_sums(), which is empty if nothing was read.
  void compare_tile(const ViewTile& tile) {
    row_sums_.clear();
    tile_rows_ = tile.end_row - tile.first_row;
    const std::uint64_t end_index = std::min(tile.end_index, common_elements_);
    if (joins_rows_) {
      const std::uint64_t columns = job_.a.columns();
      tile_start_ = job_.a.view().offset + tile.first_row * columns;
      compare_run({.index = tile_start_, .count = tile_rows_ * columns}, end_index);
      return;
    }
    job_.a.for_each_run(tile.first_row, tile.end_row, [&](ElementRun run) {
      run.row -= tile.first_row;
      if (run.index < tile.first_index) {
        run.skip(std::min(run.count, divide_up(tile.first_index - run.index, run.stride)));
      }
      compare_run(run, end_index);
    });
  }

  Tally& tally() { return tally_; }
  RowSums& row_sums() { return row_sums_; }

 private:
  void compare_run(ElementRun run, std::uint64_t end_index) {
    while (run.count != 0 && run.index < end_index) {
      const std::uint64_t page = run.index * element_size_ / page_size;
      const std::uint64_t end = std::min((page + 1) * (page_size / element_size_), end_index);
      ElementRun piece = run;
      piece.count = std::min(run.count, divide_up(end - run.index, run.stride));
      pages_.move_to(page);
      if (!pages_.same() || (job_.coverage == Coverage::Everything && !pages_.both_zero())) {
        compare_piece(page, piece);
      } else if (!pages_.both_zero()) {
        tally_.figures.left_out_shared_pages = true;
      }
      run.skip(piece.count);
    }
  }

  void compare_piece(std::uint64_t page, const ElementRun& piece) {
    const View& view = job_.a.view();
    if (!view.is_vector() && row_sums_.empty()) {
      row_sums_.reset(tile_rows_);
    }
    const std::size_t within = piece.index * element_size_ % page_size;
    const ElementPairs pairs{.a = &pages_.a()[within],
                             .b = &pages_.b()[within],
                             .run = piece,
                             .row_sums = view.is_vector() ? nullptr : &row_sums_};
    if (joins_rows_) {
      add_joined_rows(pairs);
    } else {
      tally_.add_pairs(view.type, pairs, job_.tolerance);
    }
    if (job_.outside.has_gaps() && !pages_.same()) {
      job_.outside.note_page(page, pages_);
      tally_.differing_bytes += job_.outside.count_inside(pairs);
    }
  }

  /// Tallies each element as a row of its own, and then sums the terms into the real rows.
  void add_joined_rows(ElementPairs pairs) {
    const std::uint64_t columns = job_.a.columns();
    terms_.reset(pairs.run.count);
    pairs.row_sums = &terms_;
    pairs.run.row_step = 1;
    tally_.add_pairs(job_.a.view().type, pairs, job_.tolerance);
    const std::uint64_t start = pairs.run.index - tile_start_;
    for (std::uint64_t i = 0, row = start / columns; i < pairs.run.count; ++row) {
      Magnitudes sum;
      for (const auto end = std::min((row + 1) * columns - start, pairs.run.count); i < end; ++i) {
        sum = {sum.a + terms_.a[i], sum.b + terms_.b[i], sum.difference + terms_.difference[i]};
      }
      row_sums_.add(row, sum);
    }
  }

  const ComparisonJob& job_;
  std::size_t element_size_;
  std::uint64_t common_elements_;
  bool joins_rows_;
  PagePair pages_;
  std::uint64_t tile_rows_ = 0;
  std::uint64_t tile_start_ = 0;  ///< The tile's first index, if rows are joined.
  RowSums terms_;
  RowSums row_sums_;
  Tally tally_;
};

/// Returns enough rows that a band reads long ranges of memory, so bands seldom share a page.
std::uint64_t rows_in_band(const BoundView& view) {
  const ViewKind kind = view.view().kind;
  if (kind == ViewKind::Vector) {
    return mib / size_of(view.view().type);
  }
  if (kind != ViewKind::RowMajor && kind != ViewKind::Csr) {
    return max_band_rows;
  }
  const std::uint64_t mean_row_length = divide_up(view.element_count(), view.rows());
  return std::clamp<std::uint64_t>(mib / mean_row_length, 1, max_band_rows);
}

ViewTile band_of(const BoundView& view, std::uint64_t band) {
  const std::uint64_t rows = rows_in_band(view);
  return {.first_row = band * rows, .end_row = std::min((band + 1) * rows, view.rows())};
}

Tally tally_by_bands(const ComparisonJob& job, std::uint64_t bands) {
  std::atomic<std::uint64_t> next_band = 0;
  const Progress progress("comparing a buffer", bands, {}, [&] { return next_band.load(); });
  std::mutex mutex;
  Tally total;
  parallel_for(std::min(bands, max_comparing_threads), max_comparing_threads, [&](std::size_t) {
    TileComparer comparer(job);
    for (std::uint64_t band = next_band++; band < bands; band = next_band++) {
      comparer.compare_tile(band_of(job.a, band));
      comparer.tally().add_to_norms(comparer.row_sums());
    }
    const std::lock_guard lock(mutex);
    total.merge(comparer.tally());
  });
  return total;
}

Tally tally_by_slabs(const ComparisonJob& job, std::uint64_t bands, std::uint64_t slabs) {
  const std::uint64_t per_page = page_size / size_of(job.a.view().type);
  Progress progress("comparing a buffer", bands);
  Tally total;
  for (std::uint64_t band = 0; band < bands; ++band, progress.advance()) {
    const ViewTile whole = band_of(job.a, band);
    std::uint64_t first = UINT64_MAX;
    std::uint64_t end = 0;
    job.a.for_each_run(whole.first_row, whole.end_row, [&](const ElementRun& run) {
      first = std::min(first, align_down(run.index, per_page));
      end = run.index + run.count * run.stride;
    });
    const std::uint64_t length = align_up(divide_up(end - first, slabs), per_page);
    std::vector<Tally> tallies(slabs);
    std::vector<RowSums> row_sums(slabs);
    parallel_for(slabs, max_comparing_threads, [&](std::size_t slab) {
      TileComparer comparer(job);
      comparer.compare_tile(
          {whole.first_row, whole.end_row, first + slab * length, first + (slab + 1) * length});
      tallies[slab] = comparer.tally();
      row_sums[slab] = std::move(comparer.row_sums());
    });
    RowSums band_sums;
    for (std::size_t slab = 0; slab < slabs; ++slab) {
      total.merge(tallies[slab]);
      band_sums.add(row_sums[slab]);
    }
    total.add_to_norms(band_sums);
  }
  return total;
}

Tally tally_view(const ComparisonJob& job) {
  const BoundView& a = job.a;
  if (a.element_count() == 0 || (a.contents().pages().empty() && job.b.pages().empty())) {
    return {};
  }
  const std::uint64_t bands = divide_up(a.rows(), rows_in_band(a));
  const std::uint64_t band_size = a.element_count() * size_of(a.view().type) / bands;
  // Every slab walks all the runs of its band, which for a sparse view means reading its indices.
  const bool can_be_cut = !a.view().is_sparse() && !has_short_adjoining_rows(a.view());
  const std::uint64_t slabs = std::min(band_size / min_slab_size, max_comparing_threads);
  return can_be_cut && slabs > bands ? tally_by_slabs(job, bands, slabs)
                                     : tally_by_bands(job, bands);
}

ElementDifference describe_element_difference(const ComparisonJob& job, std::uint64_t index) {
  const View& view = job.a.view();
  const std::size_t size = size_of(view.type);
  PagePair pages(job.a.contents(), job.b, job.rewrite);
  pages.move_to(index * size / page_size);
  const ByteSpan bytes_a = pages.a().subspan(index * size % page_size, size);
  const ByteSpan bytes_b = pages.b().subspan(index * size % page_size, size);
  ElementDifference difference{.index = index,
                               .a = format_element(view.type, bytes_a),
                               .b = format_element(view.type, bytes_b),
                               .a_bits = format_element_bits(view.type, bytes_a),
                               .b_bits = format_element_bits(view.type, bytes_b)};
  const Coordinates place = job.a.locate(index);
  if (!view.is_vector()) {
    difference.row = place.row;
    difference.column = place.column;
  } else if (view.increment != 1 || view.offset != 0) {
    difference.position = place.row;
  }
  return difference;
}

}  // namespace

Coverage affordable_coverage(const BoundView& a, const Blob& b) {
  const std::size_t size = size_of(a.view().type);
  const std::uint64_t first_page = a.view().offset * size / page_size;
  const std::uint64_t end_page = divide_up(a.end_index() * size, page_size);
  std::uint64_t shared_bytes = 0;
  for (const Blob::Page& page : a.contents().pages()) {
    const Blob::Page* other =
        page.index >= first_page && page.index < end_page ? b.find_page(page.index) : nullptr;
    shared_bytes += other != nullptr && other->id == page.id ? page_size : 0;
    if (shared_bytes > max_shared_bytes_read) {
      return Coverage::DifferingPages;
    }
  }
  return Coverage::Everything;
}

Comparison compare(const BoundView& a, const BoundView& b, const Tolerance& tolerance,
                   Coverage coverage, const PageRewriter& rewrite) {
  if (a.view() != b.view()) {
    throw InternalError("cannot compare {} with {}", to_string(a.view()), to_string(b.view()));
  }
  OutsideBytes outside(a, b.contents());
  const Tolerance allowed = tolerance.for_type(a.view().type);
  const ComparisonJob job{a, b.contents(), allowed, coverage, rewrite, outside};
  const Tally tally = tally_view(job);
  Comparison comparison = tally.figures;
  comparison.elements = a.element_count();
  comparison.differing_bytes_outside = outside.finish(tally.differing_bytes, rewrite);
  if (tally.first_index != Tally::no_index) {
    comparison.first = describe_element_difference(job, tally.first_index);
  }
  return comparison;
}

double infinity_norm(const BoundView& view) { return compare(view, view, {}).norm_a; }

}  // namespace ptxstep
