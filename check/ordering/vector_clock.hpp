#pragma once

#include <array>
#include <memory>
#include <vector>

#include "ptx/warp/lanes.hpp"

namespace ptxstep::ptx {

/// An agent is what a vector clock tracks: a thread, or one kind of a thread's asynchronous work. A
/// block's threads are the agents below this number.
constexpr std::uint32_t max_block_agents = 1024;

/// Says which earlier accesses happen before a thread's current one. Entries cover whole warps and
/// blocks to keep the clock small, and parts are shared to make copies and joins cheap.
class VectorClock {
 public:
  /// Some lanes of a warp of agents, up to a time.
  struct Span {
    std::uint32_t warp = 0;
    LaneMask lanes = 0;
    std::uint32_t time = 0;

    friend bool operator==(const Span&, const Span&) = default;
  };

  VectorClock() = default;
  explicit VectorClock(std::uint32_t block) : block_(block) {}

  std::uint32_t block() const { return block_; }
  bool is_empty() const { return !own_ && !others_; }
  /// The time up to which the clock covers every thread of its own block.
  std::uint32_t block_time() const { return own_ ? own_->time : 0; }
  bool covers(std::uint32_t block, std::uint32_t agent, std::uint32_t time) const;

  /// Like `covers`, for a read. It also counts the entries that order only reads.
  bool covers_read(std::uint32_t block, std::uint32_t agent, std::uint32_t time) const;
  /// A copy that covers the reads of its own block's threads, but not their stores.
  VectorClock without_stores() const;

  void add(const Span& span);
  /// Like `add`, but covers only the span's reads.
  void add_reads(const Span& span);
  void add_whole_block(std::uint32_t time);
  void join(const VectorClock& other);

  /// Compares identity, not contents: true if one clock is a copy of the other.
  friend bool operator==(const VectorClock&, const VectorClock&) = default;

 private:
  struct Block {
    std::uint32_t time = 0;
    std::uint32_t read_time = 0;
    std::vector<Span> spans;  ///< Sorted by warp. No two hold the same lane.

    void add(Span span);
    friend bool operator==(const Block&, const Block&) = default;
  };
  using BlockPointer = std::shared_ptr<const Block>;

  /// A trie over the octal digits of block numbers, lowest first. A path ends where its number
  /// does.
  struct Node {
    BlockPointer block;
    std::array<std::shared_ptr<const Node>, 8> children;

    friend bool operator==(const Node&, const Node&) = default;
  };
  using NodePointer = std::shared_ptr<const Node>;

  static BlockPointer joined(const BlockPointer& a, const BlockPointer& b);
  static NodePointer joined(const NodePointer& a, const NodePointer& b);
  static NodePointer tree_of(std::uint32_t number, const BlockPointer& block);
  static const BlockPointer& find(const Node* node, std::uint32_t number);

  std::uint32_t block_ = 0;
  BlockPointer own_;
  NodePointer others_;
};

}  // namespace ptxstep::ptx
