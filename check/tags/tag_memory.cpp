#include "check/tags/tag_memory.hpp"

#include <algorithm>
#include <cstring>

namespace ptxstep::ptx {

namespace {

void append_range(std::vector<ByteRange>& ranges, const ByteRange& range) {
  if (!ranges.empty() && ranges.back().end == range.begin) {
    ranges.back().end = range.end;
  } else if (!range.is_empty()) {
    ranges.push_back(range);
  }
}

/// `bytes` lie within the word whose tag that is.
void append_unwritten(std::vector<ByteRange>& ranges, Tag tag, const ByteRange& bytes) {
  if (tag == unwritten_word) {
    append_range(ranges, bytes);
    return;
  }
  for (std::uint64_t at = bytes.begin; tag && at < bytes.end; ++at) {
    if ((tag.unwritten_bytes() >> at % 4 & 1U) != 0 && tag.unwritten_origin() == 0) {
      append_range(ranges, {at, at + 1});
    }
  }
}

}  // namespace

void TagMemory::mark_unwritten(std::uint64_t number, Page& tags) const {
  const std::uint64_t start = number * shadow_page_bytes;
  auto range = std::ranges::upper_bound(unwritten_, start, {}, &ByteRange::end);
  for (; range != unwritten_.end() && range->begin < start + shadow_page_bytes; ++range) {
    if (range->begin <= start && range->end >= start + shadow_page_bytes) {
      tags.assign(shadow_page_bytes / 4, unwritten_word);
      return;
    }
    tags.resize(shadow_page_bytes / 4);
    const std::uint64_t end = std::min(range->end - start, shadow_page_bytes);
    for (std::uint64_t at = std::max(range->begin, start) - start; at < end;) {
      if (const std::uint64_t words = (end - at) / 4; at % 4 == 0 && words != 0) {
        std::fill_n(&tags[at / 4], words, unwritten_word);
        at += 4 * words;
      } else {
        write_tag(&tags[at / 4], at % 4, 1, unwritten_word);
        ++at;
      }
    }
  }
}

Tag* TagMemory::writable_tags_at(std::uint64_t offset) {
  has_tags_ = true;
  std::vector<Tag>& tags = page(offset);
  tags.resize(shadow_page_bytes / 4);
  return &tags[offset % shadow_page_bytes / 4];
}

bool TagMemory::finds_tags(const ByteRange& range) {
  static constexpr std::array<Tag, shadow_page_bytes / 4> no_tags{};
  for (std::uint64_t at = align_down(range.begin, 4), end = 0; at < range.end; at = end) {
    end = std::min(range.end, align_down(at, shadow_page_bytes) + shadow_page_bytes);
    const Tag* tags = tags_at(at);
    if (tags != nullptr && std::memcmp(tags, no_tags.data(), align_down(end - at + 3, 4)) != 0) {
      return true;
    }
  }
  // Now and then, empty a page whose tags are all clear, so that it is not searched again.
  constexpr std::uint32_t searches_between_sweeps = 32;
  if (Page& tags = page(range.begin);
      ++searches_ % searches_between_sweeps == 0 && !tags.empty() &&
      std::memcmp(tags.data(), no_tags.data(), sizeof no_tags) == 0) {
    tags.clear();
  }
  return false;
}

void TagMemory::clear_tags(const ByteRange& range) {
  for (std::uint64_t at = range.begin; at < range.end; at = align_up(at + 1, shadow_page_bytes)) {
    if (tags_at(at) != nullptr) {
      std::fill_n(writable_tags_at(at),
                  (std::min(range.end, align_up(at + 1, shadow_page_bytes)) - at) / 4, Tag());
    }
  }
}

void TagMemory::reset(std::vector<ByteRange> unwritten) {
  unwritten_ = std::move(unwritten);
  has_tags_ = !unwritten_.empty();
  for (auto& [number, tags] : pages_.all()) {
    tags.clear();
    mark_unwritten(number, tags);
  }
}

std::vector<ByteRange> TagMemory::still_unwritten() const {
  std::vector<ByteRange> ranges;
  for (const ByteRange& range : unwritten_) {
    std::uint64_t at = range.begin;
    for (auto page = pages().lower_bound(at / shadow_page_bytes);
         page != pages().end() && page->first * shadow_page_bytes < range.end; ++page) {
      const std::uint64_t start = page->first * shadow_page_bytes;
      append_range(ranges, {at, std::max(at, start)});
      const std::uint64_t end = std::min(range.end, start + shadow_page_bytes);
      for (at = std::max(at, start); at < end && !page->second.empty(); at = align_up(at + 1, 4)) {
        append_unwritten(ranges, page->second[(at - start) / 4],
                         {at, std::min(end, align_up(at + 1, 4))});
      }
      at = end;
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
  // A word has one record. It keeps the old one unless the bytes being stored bring their own.
  const bool brings_record = fresh != 0 || tag.kind() == Tag::Kind::NonFinite;
  const Tag rest = words->kind() == Tag::Kind::Pointer ? Tag() : *words;
  *words = (brings_record ? tag : rest).with_unwritten_bytes(fresh | kept);
}

}  // namespace ptxstep::ptx
