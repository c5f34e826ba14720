#include "replay/views/outside_bytes.hpp"

#include <algorithm>
#include <cstring>
#include <optional>

#include "base/parallel.hpp"

namespace ptxstep {
namespace {

std::uint64_t count_unequal_bytes(const std::byte* a, const std::byte* b, std::size_t size) {
  // A fixed length, with a count that fits in a byte, is what compilers turn into vector code.
  constexpr std::size_t block = 128;
  std::uint64_t count = 0;
  std::size_t at = 0;
  for (; at + block <= size; at += block) {
    std::uint8_t in_block = 0;
    for (std::size_t i = 0; i < block; ++i) {
      in_block += static_cast<std::uint8_t>(a[at + i] != b[at + i]);
    }
    count += in_block;
  }
  for (; at < size; ++at) {
    count += static_cast<std::uint64_t>(a[at] != b[at]);
  }
  return count;
}

std::uint64_t pages_with_possible_gaps(const BoundView& a, const Blob& b) {
  const std::uint64_t common = std::min(a.contents().size(), b.size());
  const bool shows_all = a.element_count() * size_of(a.view().type) == a.contents().size() &&
                         a.contents().size() == common;
  return shows_all || a.contents() == b ? 0 : divide_up(common, page_size);
}

}  // namespace

OutsideBytes::OutsideBytes(const BoundView& a, const Blob& b)
    : a_(a.contents()),
      b_(b),
      element_size_(size_of(a.view().type)),
      is_counted_(pages_with_possible_gaps(a, b)) {}

void OutsideBytes::note_page(std::uint64_t index, PagePair& pages) {
  if (!is_counted_[index] && !is_counted_[index].exchange(true)) {
    differing_ += count_unequal_bytes(pages.a().data(), pages.b().data(),
                                      std::min(pages.a().size(), pages.b().size()));
  }
}

std::uint64_t OutsideBytes::count_inside(const ElementPairs& pairs) const {
  const std::uint64_t stretch = pairs.run.stride == 1 ? pairs.run.count : 1;
  std::uint64_t count = 0;
  for (std::uint64_t i = 0; i < pairs.run.count; i += stretch) {
    const std::size_t at = i * pairs.run.stride * element_size_;
    count += count_unequal_bytes(pairs.a + at, pairs.b + at, stretch * element_size_);
  }
  return count;
}

std::uint64_t OutsideBytes::finish(std::uint64_t inside, const PageRewriter& rewrite) {
  if (has_gaps()) {
    constexpr std::size_t pages_in_a_task = 16;
    std::vector<std::uint64_t> rest = differing_pages(a_, b_);
    std::erase_if(rest, [&](std::uint64_t index) {
      return index >= is_counted_.size() || is_counted_[index];
    });
    parallel_for(divide_up(rest.size(), pages_in_a_task), max_comparing_threads,
                 [&](std::size_t task) {
                   PagePair pages(a_, b_, rewrite);
                   const std::size_t end = std::min((task + 1) * pages_in_a_task, rest.size());
                   for (std::size_t i = task * pages_in_a_task; i < end; ++i) {
                     pages.move_to(rest[i]);
                     note_page(rest[i], pages);
                   }
                 });
  }
  const std::uint64_t in_one_only = std::max(a_.size(), b_.size()) - std::min(a_.size(), b_.size());
  return differing_ - inside + in_one_only;
}

Blob keep_only_differences_outside(const BoundView& a, const Blob& b) {
  const std::size_t size = size_of(a.view().type);
  const std::uint64_t per_page = page_size / size;
  const PageRewriter as_it_is;
  PagePair pair(a.contents(), b, as_it_is);
  std::vector<Blob::Page> pages;
  std::optional<std::uint64_t> open_page;
  Bytes bytes;
  const auto turn_to = [&](std::optional<std::uint64_t> page) {
    if (open_page) {
      pages.push_back(make_page(*open_page, bytes));
    }
    open_page = page;
    bytes = page ? to_bytes(pair.b()) : Bytes();
  };
  a.for_each_run(0, a.rows(), [&](ElementRun run) {
    while (run.count != 0) {
      const std::uint64_t page = run.index / per_page;
      const std::uint64_t count =
          std::min(run.count, divide_up((page + 1) * per_page - run.index, run.stride));
      pair.move_to(page);
      if (!pair.same()) {
        if (open_page != page) {
          turn_to(page);
        }
        const std::uint64_t stretch = run.stride == 1 ? count : 1;
        for (std::uint64_t i = 0; i < count; i += stretch) {
          const std::size_t at = (run.index % per_page + i * run.stride) * size;
          std::memcpy(&bytes[at], &pair.a()[at], stretch * size);
        }
      }
      run.skip(count);
    }
  });
  turn_to(std::nullopt);
  return b.with_pages(pages);
}

}  // namespace ptxstep
