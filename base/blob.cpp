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

/// The pages at the start of `pages` that belong to one leaf.
std::span<const Blob::Page> first_leaf_of(std::span<const Blob::Page> pages) {
  const std::uint64_t end = align_down(pages.front().index, pages_in_a_leaf) + pages_in_a_leaf;
  return {pages.begin(), std::ranges::lower_bound(pages, end, {}, &Blob::Page::index)};
}

void drop_zero_pages(std::vector<Blob::Page>& pages) {
  std::erase_if(pages, [](const Blob::Page& page) { return page.id.is_null(); });
}

void add_differing_pages(std::span<const Blob::Page> a, std::span<const Blob::Page> b,
                         std::vector<std::uint64_t>& indices) {
  for (std::size_t i = 0, j = 0; i < a.size() || j < b.size();) {
    const std::uint64_t in_a = i < a.size() ? a[i].index : UINT64_MAX;
    const std::uint64_t in_b = j < b.size() ? b[j].index : UINT64_MAX;
    if (in_a != in_b || a[i].id != b[j].id) {
      indices.push_back(std::min(in_a, in_b));
    }
    i += in_a <= in_b ? 1 : 0;
    j += in_b <= in_a ? 1 : 0;
  }
}

}  // namespace

Blob::Leaf::Leaf(std::vector<Page> held) : pages(std::move(held)) {
  std::vector<std::uint64_t> words;
  words.reserve(3 * pages.size());
  for (const Page& page : pages) {
    words.insert(words.end(), {page.index, page.id.low, page.id.high});
  }
  id = digest_of(std::as_bytes(std::span(words)));
}

Blob::PageRange::Iterator& Blob::PageRange::Iterator::operator++() {
  if (++place == (*leaf)->pages.size()) {
    ++leaf;
    place = 0;
  }
  return *this;
}

Blob::PageRange::Iterator Blob::PageRange::Iterator::operator++(int) {
  const Iterator before = *this;
  ++*this;
  return before;
}

std::size_t Blob::PageRange::size() const {
  std::size_t count = 0;
  for (const auto& leaf : leaves_) {
    count += leaf->pages.size();
  }
  return count;
}

Blob::Blob(std::uint64_t size, std::vector<Page> pages) : size_(size) {
  drop_zero_pages(pages);
  leaves_ = with_pages(pages).leaves_;
}

Blob Blob::from_leaves(std::uint64_t size, Leaves leaves) {
  Blob blob;
  blob.size_ = size;
  blob.leaves_ = std::make_shared<const Leaves>(std::move(leaves));
  return blob;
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

std::span<const Blob::Leaves::value_type> Blob::leaves() const {
  return leaves_ ? std::span(*leaves_) : std::span<const Leaves::value_type>();
}

Digest Blob::digest() const {
  std::vector<Digest> parts{{.low = size_}};
  for (const auto& leaf : leaves()) {
    parts.push_back(leaf->id);
  }
  return digest_of(std::as_bytes(std::span(parts)));
}

const Blob::Page* Blob::find_page(std::uint64_t index) const {
  const auto all = leaves();
  const std::uint64_t number = index / pages_in_a_leaf;
  // Most blobs have no pages of zeros, so first try indexing the leaf and the page directly.
  const auto leaf = number < all.size() && all[number]->number() == number
                        ? all.begin() + static_cast<std::ptrdiff_t>(number)
                        : std::ranges::lower_bound(all, number, {}, &Leaf::number);
  if (leaf == all.end()) {
    return nullptr;
  }
  const std::vector<Page>& held = (*leaf)->pages;
  if (const std::uint64_t place = index % pages_in_a_leaf;
      place < held.size() && held[place].index == index) {
    return &held[place];
  }
  const auto found = std::ranges::lower_bound(held, index, {}, &Page::index);
  return found != held.end() && found->index == index ? &*found : nullptr;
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
  const auto old = leaves();
  auto next = old.begin();
  Leaves merged;
  for (std::span<const Page> left = changes; !left.empty();) {
    const std::span<const Page> changed = first_leaf_of(left);
    left = left.subspan(changed.size());
    const std::uint64_t number = changed.front().index / pages_in_a_leaf;
    for (; next != old.end() && (*next)->number() < number; ++next) {
      merged.push_back(*next);
    }
    std::span<const Page> before;
    if (next != old.end() && (*next)->number() == number) {
      before = (*next++)->pages;
    }
    std::vector<Page> held;
    // Where both hold a page, set_union takes it from the first range.
    std::ranges::set_union(changed, before, std::back_inserter(held), {}, &Page::index,
                           &Page::index);
    drop_zero_pages(held);
    if (!held.empty()) {
      merged.push_back(std::make_shared<const Leaf>(std::move(held)));
    }
  }
  merged.insert(merged.end(), next, old.end());
  return from_leaves(size_, std::move(merged));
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
  return a.size_ == b.size_ &&
         (a.leaves_ == b.leaves_ ||
          std::ranges::equal(a.leaves(), b.leaves(), {}, &Blob::Leaf::id, &Blob::Leaf::id));
}

std::vector<std::uint64_t> differing_pages(const Blob& a, const Blob& b) {
  std::vector<std::uint64_t> indices;
  const auto of_a = a.leaves();
  const auto of_b = b.leaves();
  for (std::size_t i = 0, j = 0; i < of_a.size() || j < of_b.size();) {
    const std::uint64_t in_a = i < of_a.size() ? of_a[i]->number() : UINT64_MAX;
    const std::uint64_t in_b = j < of_b.size() ? of_b[j]->number() : UINT64_MAX;
    if (in_a < in_b) {
      add_differing_pages(of_a[i++]->pages, {}, indices);
    } else if (in_b < in_a) {
      add_differing_pages({}, of_b[j++]->pages, indices);
    } else {
      if (of_a[i]->id != of_b[j]->id) {
        add_differing_pages(of_a[i]->pages, of_b[j]->pages, indices);
      }
      ++i;
      ++j;
    }
  }
  return indices;
}

ByteSpan BlobReader::page(std::uint64_t index) {
  constexpr std::uint64_t max_slots = 256;
  if (slots_.empty()) {
    slots_.resize(std::clamp<std::uint64_t>(blob_.page_count(), 1, max_slots));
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
