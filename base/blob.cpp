#include "base/blob.hpp"

#include <algorithm>

namespace ptxstep {
namespace {

/// Calls `visit(page index, offset in the page, piece)` for each piece of `range` in one page.
template <typename Span, typename Visit>
void for_each_piece(std::uint64_t blob_size, std::uint64_t offset, Span range, const Visit& visit) {
  if (!fits_within(offset, range.size(), blob_size)) {
    throw InternalError("{} bytes at {} lie outside a blob of {}", range.size(), offset, blob_size);
  }
  while (!range.empty()) {
    const std::uint64_t within = offset % page_size;
    const std::size_t length = std::min<std::uint64_t>(range.size(), page_size - within);
    visit(offset / page_size, within, range.first(length));
    offset += length;
    range = range.subspan(length);
  }
}

}  // namespace

Blob::Blob(std::uint64_t size, std::vector<Page> pages) : size_(size) {
  std::erase_if(pages, [](const Page& page) { return page.id.is_null(); });
  pages_ = std::make_shared<const std::vector<Page>>(std::move(pages));
}

Blob Blob::from_bytes(ByteSpan bytes) { return Blob(bytes.size()).with_bytes(0, bytes); }

Blob Blob::generate(std::uint64_t size,
                    const std::function<void(std::uint64_t, MutableByteSpan)>& fill) {
  std::vector<Page> pages;
  Bytes bytes;
  for (std::uint64_t offset = 0; offset < size; offset += page_size) {
    bytes.assign(std::min(page_size, size - offset), std::byte{0});
    fill(offset, bytes);
    pages.push_back(make_page(offset / page_size, bytes));
  }
  return Blob(size, std::move(pages));
}

std::size_t Blob::page_length(std::uint64_t index) const {
  return std::min(page_size, size_ - index * page_size);
}

std::span<const Blob::Page> Blob::pages() const {
  return pages_ ? std::span(*pages_) : std::span<const Page>();
}

const Blob::Page* Blob::find_page(std::uint64_t index) const {
  const auto all = pages();
  // Most blobs have no pages of zeros.
  if (index < all.size() && all[index].index == index) {
    return &all[index];
  }
  const auto found = std::ranges::lower_bound(all, index, {}, &Page::index);
  return found != all.end() && found->index == index ? &*found : nullptr;
}

void Blob::read(std::uint64_t offset, MutableByteSpan out) const {
  for_each_piece(size_, offset, out, [&](auto index, auto within, MutableByteSpan piece) {
    const Page* page = find_page(index);
    if (page == nullptr) {
      std::memset(piece.data(), 0, piece.size());
    } else if (piece.size() == page_length(index)) {
      page->source->read(page->id, piece);
    } else {
      Bytes whole(page_length(index));
      page->source->read(page->id, whole);
      std::memcpy(piece.data(), &whole[within], piece.size());
    }
  });
}

Bytes Blob::read(std::uint64_t offset, std::size_t length) const {
  Bytes bytes(length);
  read(offset, bytes);
  return bytes;
}

Blob Blob::slice(std::uint64_t offset, std::uint64_t length) const {
  if (offset == 0 && length == size_) {
    return *this;
  }
  const Blob shape(length);
  std::vector<Page> kept;
  for (std::uint64_t index = 0; index < shape.page_count(); ++index) {
    const std::uint64_t start = offset + index * page_size;
    const Page* first = find_page(start / page_size);
    if (start % page_size == 0 && shape.page_length(index) == page_size) {
      kept.push_back(first ? Page{index, first->id, first->source} : Page{});
    } else if (first || find_page(start / page_size + 1)) {
      kept.push_back(make_page(index, read(start, shape.page_length(index))));
    }
  }
  return Blob(length, std::move(kept));
}

Blob Blob::with_pages(const std::vector<Page>& changes) const {
  if (changes.empty()) {
    return *this;
  }
  std::vector<Page> merged;
  // Where both hold a page, set_union takes it from the first range.
  std::ranges::set_union(changes, pages(), std::back_inserter(merged), {}, &Page::index,
                         &Page::index);
  return Blob(size_, std::move(merged));
}

Blob Blob::with_bytes(std::uint64_t offset, ByteSpan bytes) const {
  std::vector<Page> changes;
  for_each_piece(size_, offset, bytes, [&](auto index, auto within, ByteSpan piece) {
    if (piece.size() == page_length(index)) {
      changes.push_back(make_page(index, piece));
      return;
    }
    Bytes whole = read_page(index);
    std::memcpy(&whole[within], piece.data(), piece.size());
    changes.push_back(make_page(index, whole));
  });
  return with_pages(changes);
}

bool operator==(const Blob& a, const Blob& b) {
  const auto same_page = [](const Blob::Page& x, const Blob::Page& y) {
    return x.index == y.index && x.id == y.id;
  };
  return a.size_ == b.size_ &&
         (a.pages_ == b.pages_ || std::ranges::equal(a.pages(), b.pages(), same_page));
}

std::vector<std::uint64_t> differing_pages(const Blob& a, const Blob& b) {
  std::vector<std::uint64_t> indices;
  const auto of_a = a.pages();
  const auto of_b = b.pages();
  for (std::size_t i = 0, j = 0; i < of_a.size() || j < of_b.size();) {
    const std::uint64_t in_a = i < of_a.size() ? of_a[i].index : UINT64_MAX;
    const std::uint64_t in_b = j < of_b.size() ? of_b[j].index : UINT64_MAX;
    if (in_a != in_b || of_a[i].id != of_b[j].id) {
      indices.push_back(std::min(in_a, in_b));
    }
    i += in_a <= in_b ? 1 : 0;
    j += in_b <= in_a ? 1 : 0;
  }
  return indices;
}

ByteSpan BlobReader::page(std::uint64_t index) {
  constexpr std::uint64_t most_slots = 256;
  if (slots_.empty()) {
    slots_.resize(std::clamp<std::uint64_t>(blob_.page_count(), 1, most_slots));
  }
  Slot& slot = slots_[index % slots_.size()];
  if (slot.bytes.empty() || slot.index != index) {
    slot.bytes = blob_.read_page(index);
    slot.index = index;
  }
  return slot.bytes;
}

void BlobReader::read(std::uint64_t offset, MutableByteSpan out) {
  for_each_piece(blob_.size(), offset, out, [&](auto index, auto within, MutableByteSpan piece) {
    std::memcpy(piece.data(), &page(index)[within], piece.size());
  });
}

}  // namespace ptxstep
