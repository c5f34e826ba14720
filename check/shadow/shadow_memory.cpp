#include "check/shadow/shadow_memory.hpp"

#include <algorithm>
#include <cstring>

namespace ptxstep::ptx {
namespace {

template <typename T>
void repeat_each(std::vector<T>& items, std::size_t times) {
  std::vector<T> repeated;
  repeated.reserve(items.size() * times);
  for (const T& item : items) {
    repeated.insert(repeated.end(), times, item);
  }
  items = std::move(repeated);
}

void append_range(std::vector<ByteRange>& ranges, const ByteRange& range) {
  if (!ranges.empty() && ranges.back().end == range.begin) {
    ranges.back().end = range.end;
  } else if (!range.is_empty()) {
    ranges.push_back(range);
  }
}

enum class ByteUse : std::uint8_t { None, Read, Written };

ByteUse use_of_byte(const ShadowMemory::Page& page, std::size_t offset) {
  const std::size_t cell = offset >> page.shift;
  if (!page.stores.empty() && page.stores[cell].time != 0) {
    return ByteUse::Written;
  }
  ByteUse use = ByteUse::None;
  for (std::size_t i = 0; !page.others.empty() && i < page.others[cell].size(); ++i) {
    if (const ShadowAccess& access = page.others[cell][i]; access.time != 0) {
      use = std::max(use, access.writes ? ByteUse::Written : ByteUse::Read);
    }
  }
  return use;
}

}  // namespace

bool ShadowMemory::Page::conflicts_with(const Page& other) const {
  for (std::size_t offset = 0; offset < page_bytes; offset += 1U << std::min(shift, other.shift)) {
    const ByteUse own = use_of_byte(*this, offset);
    const ByteUse others_use = own == ByteUse::None ? own : use_of_byte(other, offset);
    if (others_use != ByteUse::None && std::max(own, others_use) == ByteUse::Written) {
      return true;
    }
  }
  return false;
}

void ShadowMemory::Page::refine(unsigned finer_shift) {
  repeat_each(stores, 1U << (shift - finer_shift));
  repeat_each(others, 1U << (shift - finer_shift));
  for (const auto& [key, lanes] : std::exchange(identical, {})) {
    const auto& [cell, block, warp] = key;
    for (std::size_t part = 0; part < 1U << (shift - finer_shift); ++part) {
      identical[{cell << (shift - finer_shift) | part, block, warp}] = lanes;
    }
  }
  overflow_reads.clear();
  shift = finer_shift;
}

void ShadowMemory::mark_unwritten(std::uint64_t number, Page& page) const {
  const std::uint64_t start = number * page_bytes;
  auto range = std::ranges::upper_bound(unwritten_, start, {}, &ByteRange::end);
  for (; range != unwritten_.end() && range->begin < start + page_bytes; ++range) {
    if (range->begin <= start && range->end >= start + page_bytes) {
      page.tags.assign(page_bytes / 4, unwritten_word);
      return;
    }
    page.tags.resize(page_bytes / 4);
    const std::uint64_t end = std::min(range->end - start, page_bytes);
    for (std::uint64_t at = std::max(range->begin, start) - start; at < end; ++at) {
      write_tag(&page.tags[at / 4], at % 4, 1, unwritten_word);
    }
  }
}

ShadowMemory::Page& ShadowMemory::find_page(std::uint64_t number) {
  const auto [entry, is_new] = pages_.try_emplace(number);
  if (is_new) {
    mark_unwritten(number, entry->second);
  }
  return entry->second;
}

Tag* ShadowMemory::writable_tags_at(std::uint64_t offset) {
  has_tags_ = true;
  std::vector<Tag>& tags = page(offset).tags;
  tags.resize(page_bytes / 4);
  return &tags[offset % page_bytes / 4];
}

bool ShadowMemory::finds_tags(const ByteRange& range) {
  static constexpr std::array<Tag, page_bytes / 4> no_tags{};
  for (std::uint64_t at = align_down(range.begin, 4), end = 0; at < range.end; at = end) {
    end = std::min(range.end, align_down(at, page_bytes) + page_bytes);
    const Tag* tags = tags_at(at);
    if (tags != nullptr && std::memcmp(tags, no_tags.data(), align_down(end - at + 3, 4)) != 0) {
      return true;
    }
  }
  return false;
}

void ShadowMemory::clear_tags(const ByteRange& range) {
  for (std::uint64_t at = range.begin; at < range.end; at = align_up(at + 1, page_bytes)) {
    if (tags_at(at) != nullptr) {
      std::fill_n(writable_tags_at(at),
                  (std::min(range.end, align_up(at + 1, page_bytes)) - at) / 4, Tag());
    }
  }
}

void ShadowMemory::reset() {
  for (auto& [number, page] : pages_) {
    page.tags.clear();
    page.stores.clear();
    page.others.clear();
    page.overflow_reads.clear();
    page.identical.clear();
    mark_unwritten(number, page);
  }
}

std::vector<ByteRange> ShadowMemory::still_unwritten() const {
  std::vector<ByteRange> ranges;
  for (const ByteRange& range : unwritten_) {
    std::uint64_t at = range.begin;
    for (auto page = pages_.lower_bound(at / page_bytes);
         page != pages_.end() && page->first * page_bytes < range.end; ++page) {
      const std::uint64_t start = page->first * page_bytes;
      append_range(ranges, {at, std::max(at, start)});
      for (at = std::max(at, start); at < std::min(range.end, start + page_bytes); ++at) {
        const Tag tag = page->second.tags[(at - start) / 4];
        if ((tag.unwritten_bytes() >> at % 4 & 1U) != 0 && tag.unwritten_origin() == 0) {
          append_range(ranges, {at, at + 1});
        }
      }
    }
    append_range(ranges, {at, range.end});
  }
  return ranges;
}

Tag read_tag(const Tag* words, std::uint32_t skip, std::uint32_t size) {
  const Tag low = words[0];
  const Tag high = size == 8 ? words[1] : Tag();
  const std::uint32_t low_bytes = low.unwritten_bytes() >> skip & low_bits(std::min(size, 4U));
  if (const std::uint32_t bytes = low_bytes | high.unwritten_bytes() << 4; bytes != 0) {
    return {Tag::Kind::Unwritten, (low_bytes != 0 ? low : high).unwritten_origin(), bytes};
  }
  return (high ? high : low).with_unwritten_bytes(0);
}

void write_tag(Tag* words, std::uint32_t skip, std::uint32_t size, Tag tag) {
  if (size >= 4) {
    for (std::uint32_t word = 0; word < size / 4; ++word) {
      words[word] = tag.with_unwritten_bytes(tag.unwritten_bytes() >> (4 * word) & 0xFU);
    }
    return;
  }
  const std::uint32_t fresh = (tag.unwritten_bytes() & low_bits(size)) << skip;
  const std::uint32_t kept = words->unwritten_bytes() & ~(low_bits(size) << skip);
  // The rest of the word still needs its own record, unless this part brings one.
  const bool brings_record = fresh != 0 || tag.kind() == Tag::Kind::NonFinite;
  const Tag rest = words->kind() == Tag::Kind::Pointer ? Tag() : *words;
  *words = (brings_record ? tag : rest).with_unwritten_bytes(fresh | kept);
}

}  // namespace ptxstep::ptx
