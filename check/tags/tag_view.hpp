#pragma once

#include "check/tags/shadow_registers.hpp"
#include "check/tags/tag_memory.hpp"
#include "ptx/events/events.hpp"

namespace ptxstep::ptx {

struct WarpShadow {
  ShadowRegisters registers;
  std::array<std::vector<Tag>, warp_size> stacks;

  /// Grows the lane's stack tags as needed. Stack that has not been used yet is unwritten.
  Tag* stack_tags(unsigned lane, std::uint64_t offset, std::uint64_t length) {
    std::vector<Tag>& stack = stacks[lane];
    stack.resize(std::max<std::size_t>(stack.size(), divide_up(offset + length, 4)),
                 unwritten_word);
    return stack.data() + offset / 4;
  }
};

/// The tags of the memory that one MemoryAccess touches, in any state space.
class TagView {
 public:
  TagView(const MemoryAccess& event, WarpShadow& warp, TagMemory* memory)
      : warp_(&warp), memory_(memory), is_local_(event.access.space == Space::Local) {}

  bool may_have_tags() const { return is_local_ || (memory_ != nullptr && memory_->has_tags()); }

  /// A quick, conservative test: false means that no byte in `range` has a tag.
  bool may_have_tags(const ByteRange& range) const {
    return is_local_ || (memory_ != nullptr && memory_->may_have_tags(range));
  }
  void clear_words(const ByteRange& range) const { memory_->clear_tags(range); }
  bool is_local() const { return is_local_; }

  /// Returns the tag of an aligned value of up to 8 bytes.
  Tag read(unsigned lane, std::uint64_t offset, std::uint32_t size) const {
    const Tag* words = memory_ != nullptr ? memory_->tags_at(offset) : nullptr;
    words = is_local_ ? warp_->stack_tags(lane, offset, size) : words;
    if (words == nullptr || (!words[0] && size < 8)) {
      return {};
    }
    return read_tag(words, offset % 4, size);
  }

  void write(unsigned lane, std::uint64_t offset, std::uint32_t size, Tag tag) const {
    if (is_local_) {
      write_tag(warp_->stack_tags(lane, offset, size), offset % 4, size, tag);
    } else if (memory_ != nullptr && !tag && size == 4) {
      memory_->clear_word(offset);
    } else if (memory_ != nullptr && (tag || memory_->tags_at(offset) != nullptr)) {
      write_tag(memory_->writable_tags_at(offset), offset % 4, size, tag);
    }
  }

 private:
  WarpShadow* warp_;
  TagMemory* memory_;
  bool is_local_;
};

}  // namespace ptxstep::ptx
