#pragma once

#include <array>
#include <map>
#include <memory>
#include <vector>

#include "base/byte_range.hpp"
#include "base/bytes.hpp"
#include "check/core/tag.hpp"
#include "check/shadow/access_history.hpp"

namespace ptxstep::ptx {

/// What the checkers keep for one buffer, or one block's shared memory. It follows the pages
/// touched.
class ShadowMemory {
 public:
  static constexpr std::uint64_t page_bytes = 4 * kib;

  struct Page {
    std::vector<Tag> tags;  ///< One for every four bytes; empty if none has one.
    /// Accesses are kept for every four bytes too, until an access is smaller.
    unsigned shift = 2;
    std::vector<ShadowAccess> stores;                 ///< The last plain one.
    std::vector<std::array<ShadowAccess, 2>> others;  ///< Since then.
    OverflowReads overflow_reads;
    IdenticalStores identical;  ///< Of the stores that are repeated.

    void refine(unsigned finer_shift);
    /// Whether one of the two has written a byte that the other has accessed.
    bool conflicts_with(const Page& other) const;
  };

  explicit ShadowMemory(std::vector<ByteRange> unwritten = {})
      : unwritten_(std::move(unwritten)), has_tags_(!unwritten_.empty()) {}

  Page& page(std::uint64_t offset) {
    const std::uint64_t number = offset / page_bytes;
    Recent& recent = recent_[number % recent_.size()];
    if (recent.number != number) {
      recent = {number, &find_page(number)};
    }
    return *recent.page;
  }

  /// The tags from that byte's word to the end of its page. Null if none has one.
  const Tag* tags_at(std::uint64_t offset) {
    if (!has_tags_) {
      return nullptr;
    }
    const std::vector<Tag>& tags = page(offset).tags;
    return tags.empty() ? nullptr : &tags[offset % page_bytes / 4];
  }
  Tag* writable_tags_at(std::uint64_t offset);
  bool has_tags() const { return has_tags_; }
  bool may_have_tags(const ByteRange& range) {
    return has_tags_ && (range.size() > page_bytes / 2 || finds_tags(range));
  }
  /// Of whole words.
  void clear_tags(const ByteRange& range);

  /// As it was at first, but keeping its room.
  void reset();
  const std::map<std::uint64_t, Page>& pages() const { return pages_; }
  /// What was unwritten at first, and has not been stored to.
  std::vector<ByteRange> still_unwritten() const;

  /// Most buffers are only read, and their reads need not be kept.
  bool keeps_reads = true;
  bool has_dropped_reads = false;
  bool has_been_written = false;

 private:
  struct Recent {
    std::uint64_t number = UINT64_MAX;
    Page* page = nullptr;
  };

  bool finds_tags(const ByteRange& range);
  Page& find_page(std::uint64_t number);
  void mark_unwritten(std::uint64_t number, Page& page) const;

  std::vector<ByteRange> unwritten_;
  bool has_tags_;
  std::map<std::uint64_t, Page> pages_;
  std::array<Recent, 64> recent_;
};

/// The tag of a value of up to 8 bytes, `skip` bytes into `words`.
Tag read_tag(const Tag* words, std::uint32_t skip, std::uint32_t size);
void write_tag(Tag* words, std::uint32_t skip, std::uint32_t size, Tag tag);

}  // namespace ptxstep::ptx
