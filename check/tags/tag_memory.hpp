#pragma once

#include <vector>

#include "base/byte_range.hpp"
#include "check/core/cached_map.hpp"
#include "check/tags/tag.hpp"

namespace ptxstep::ptx {

/// The tags of one buffer, or one block's shared memory. Only touched pages are allocated.
class TagMemory {
 public:
  /// One tag for every four bytes. A page without tags may be empty.
  using Page = std::vector<Tag>;

  /// Clears all tags but keeps the allocations, then marks the sorted ranges as unwritten.
  void reset(std::vector<ByteRange> unwritten);

  /// The tags from the word at `offset` to the end of its page, or null if the page has no tags.
  const Tag* tags_at(std::uint64_t offset) {
    if (!has_tags_) {
      return nullptr;
    }
    const std::vector<Tag>& tags = page(offset);
    return tags.empty() ? nullptr : &tags[offset % shadow_page_bytes / 4];
  }
  Tag* writable_tags_at(std::uint64_t offset);
  bool has_tags() const { return has_tags_; }
  [[gnu::always_inline]] bool may_have_tags(const ByteRange& range) {
    if (!has_tags_) {
      return false;
    }
    const bool is_in_one_page = (range.begin ^ (range.end - 1)) < shadow_page_bytes;
    if (is_in_one_page && page(range.begin).empty()) {
      return false;
    }
    return range.size() > shadow_page_bytes / 2 || finds_tags(range);
  }
  void clear_word(std::uint64_t offset) {
    if (tags_at(offset) != nullptr) {
      page(offset)[offset % shadow_page_bytes / 4] = {};
    }
  }
  /// `range` must consist of whole words.
  void clear_tags(const ByteRange& range);

  const std::map<std::uint64_t, Page>& pages() const { return pages_.all(); }
  /// The ranges that started unwritten and have not been stored to.
  std::vector<ByteRange> still_unwritten() const;

 private:
  Page& page(std::uint64_t offset) {
    const std::uint64_t number = offset / shadow_page_bytes;
    return pages_.at(number, number, [&](Page& tags) { mark_unwritten(number, tags); });
  }
  bool finds_tags(const ByteRange& range);
  void mark_unwritten(std::uint64_t number, Page& tags) const;

  std::vector<ByteRange> unwritten_;
  bool has_tags_ = false;
  std::uint32_t searches_ = 0;
  CachedMap<Page> pages_;
};

/// The tag of a value of up to 8 bytes, `skip` bytes into `words`.
Tag read_tag(const Tag* words, std::uint32_t skip, std::uint32_t size);
void write_tag(Tag* words, std::uint32_t skip, std::uint32_t size, Tag tag);

}  // namespace ptxstep::ptx
