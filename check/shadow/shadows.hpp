#pragma once

#include "check/barriers/barrier_use.hpp"
#include "check/core/extents.hpp"
#include "check/core/shadow_registers.hpp"
#include "check/ordering/ordering.hpp"
#include "check/shadow/deferred_reads.hpp"
#include "check/shadow/shadow_memory.hpp"

namespace ptxstep::ptx {

/// A warp's last read of something that another thread may be about to change.
struct Poll {
  const Op* op = nullptr;
  unsigned lane = 0;
  Access access;
  const BlockState* owner = nullptr;
  std::uint64_t address = 0;
};

struct WarpShadow {
  ShadowRegisters registers;
  std::array<std::vector<Tag>, warp_size> stacks;
  Poll last_poll;

  /// What lies beyond what has been used is unwritten.
  Tag* stack_tags(unsigned lane, std::uint64_t offset, std::uint64_t length) {
    std::vector<Tag>& stack = stacks[lane];
    stack.resize(std::max<std::size_t>(stack.size(), divide_up(offset + length, 4)),
                 unwritten_word);
    return stack.data() + offset / 4;
  }
};

/// All that the checkers keep for a block that is running.
struct BlockShadow {
  const BlockState* block = nullptr;
  std::vector<WarpShadow> warps;
  ShadowMemory shared;
  DeferredReads deferred;
  BlockOrder order;
  BarrierUse::Block barriers;
};

inline BlockShadow& shadow_of(const BlockState& block) {
  return *static_cast<BlockShadow*>(block.observed);
}
inline WarpShadow& shadow_of(const Warp& warp) { return shadow_of(*warp.block).warps[warp.index]; }

/// The tags behind one set of accesses, in whichever space.
class TagView {
 public:
  TagView(const Accesses& accesses, ShadowMemory* memory)
      : warp_(&accesses.warp), memory_(memory), is_local_(accesses.access.space == Space::Local) {}

  bool may_have_tags() const { return is_local_ || (memory_ != nullptr && memory_->has_tags()); }

  /// False only if it is quickly seen that none of those bytes has a tag.
  bool may_have_tags(const ByteRange& range) const {
    return is_local_ || (memory_ != nullptr && memory_->may_have_tags(range));
  }
  void clear_words(const ByteRange& range) const { memory_->clear_tags(range); }
  bool is_local() const { return is_local_; }

  /// Of an aligned value of up to 8 bytes.
  Tag read(unsigned lane, std::uint64_t offset, std::uint32_t size) const {
    const Tag* words = memory_ != nullptr ? memory_->tags_at(offset) : nullptr;
    words = is_local_ ? shadow_of(*warp_).stack_tags(lane, offset, size) : words;
    if (words == nullptr || (!words[0] && size < 8)) {
      return {};
    }
    return read_tag(words, offset % 4, size);
  }

  void write(unsigned lane, std::uint64_t offset, std::uint32_t size, Tag tag) const {
    if (is_local_) {
      write_tag(shadow_of(*warp_).stack_tags(lane, offset, size), offset % 4, size, tag);
    } else if (memory_ != nullptr && (tag || memory_->tags_at(offset) != nullptr)) {
      write_tag(memory_->writable_tags_at(offset), offset % 4, size, tag);
    }
  }

 private:
  const Warp* warp_;
  ShadowMemory* memory_;
  bool is_local_;
};

}  // namespace ptxstep::ptx
