#include "replay/diff/paired_contents.hpp"

#include <algorithm>
#include <cstring>
#include <iterator>
#include <vector>

#include "base/parallel.hpp"
#include "replay/views/page_pair.hpp"

namespace ptxstep {
namespace {

Blob::Page page_or_zeros(const Blob& blob, std::uint64_t index) {
  const Blob::Page* page = blob.find_page(index);
  return page != nullptr ? *page : Blob::Page{.index = index};
}

/// Returns b's final page, with a's value in each element that neither launch changed.
Blob::Page written_part_of_page(const PairedContents& before, const PairedContents& after,
                                std::uint64_t index, std::size_t element_size) {
  PagePair old_pages(before.a, before.b, before.translate);
  PagePair new_pages(after.a, after.b, after.translate);
  old_pages.move_to(index);
  new_pages.move_to(index);
  const ByteSpan new_a = new_pages.a();
  Bytes new_b = to_bytes(new_pages.b());
  if (!old_pages.same()) {
    const ByteSpan old_a = old_pages.a();
    const ByteSpan old_b = old_pages.b();
    for (std::size_t at = 0; at < new_a.size(); at += element_size) {
      const std::size_t size = std::min(element_size, new_a.size() - at);
      if (std::memcmp(&new_a[at], &old_a[at], size) == 0 &&
          std::memcmp(&new_b[at], &old_b[at], size) == 0) {
        std::memcpy(&new_b[at], &new_a[at], size);
      }
    }
  }
  return make_page(index, new_b);
}

}  // namespace

PairedContents PairedContents::first_differing_page() const {
  const std::vector<std::uint64_t> pages = differing_pages(a, b);
  return {a, pages.empty() ? a : a.with_pages({page_or_zeros(b, pages.front())}), translate};
}

PairedContents pair_contents(const Blob& of_a, const Blob& of_b, const BufferMatching& matching) {
  const std::uint64_t size = std::min(of_a.size(), of_b.size());
  PairedContents contents{of_a.slice(0, size), of_b.slice(0, size)};
  if (!matching.any_moved() || !contents.differ()) {
    return contents;
  }
  contents.translate = matching.translator();
  std::vector<Blob::Page> alike;
  PagePair pages(contents.a, contents.b, contents.translate);
  for (const std::uint64_t index : differing_pages(contents.a, contents.b)) {
    pages.move_to(index);
    if (std::memcmp(pages.a().data(), pages.b().data(), pages.a().size()) != 0) {
      break;
    }
    alike.push_back(page_or_zeros(contents.a, index));
  }
  contents.b = contents.b.with_pages(alike);
  return contents;
}

bool any_written_difference(const PairedContents& before, const PairedContents& after,
                            std::size_t element_size,
                            const std::function<bool(const PairedContents&)>& test) {
  constexpr std::size_t max_pages_in_a_share = 1024;
  std::vector<std::uint64_t> written;
  std::ranges::set_union(differing_pages(before.a, after.a), differing_pages(before.b, after.b),
                         std::back_inserter(written));
  std::vector<std::uint64_t> suspects;
  std::ranges::set_intersection(written, differing_pages(after.a, after.b),
                                std::back_inserter(suspects));
  for (std::size_t done = 0; done < suspects.size();) {
    std::vector<Blob::Page> pages(
        std::min({done + 1, max_pages_in_a_share, suspects.size() - done}));
    parallel_for(pages.size(), max_comparing_threads, [&](std::size_t i) {
      pages[i] = written_part_of_page(before, after, suspects[done + i], element_size);
    });
    const PairedContents share{after.a, after.a.with_pages(pages)};
    if (share.differ() && test(share)) {
      return true;
    }
    done += pages.size();
  }
  return false;
}

bool differ_from_offset(const Blob& x, const Blob& y, std::uint64_t offset) {
  const std::vector<std::uint64_t> pages = differing_pages(x, y);
  if (pages.empty() || pages.back() != offset / page_size) {
    return !pages.empty() && pages.back() > offset / page_size;
  }
  const std::size_t length = x.page_length(pages.back()) - offset % page_size;
  return x.read(offset, length) != y.read(offset, length);
}

}  // namespace ptxstep
