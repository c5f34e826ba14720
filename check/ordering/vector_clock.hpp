#pragma once

#include <array>
#include <memory>
#include <vector>

#include "ptx/warp/lanes.hpp"

namespace ptxstep::ptx {

/// A block's agents are its threads, and then one more for each thread and kind of asynchronous
/// work.
constexpr std::uint32_t max_block_agents = 1024;

/// Which past accesses are ordered before what some thread does now: a vector clock, kept small by
/// speaking of whole warps and blocks, and cheap to copy and join because its parts are shared.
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
  /// Up to when all the threads of its own block are known.
  std::uint32_t block_time() const { return own_ ? own_->time : 0; }
  bool covers(std::uint32_t block, std::uint32_t agent, std::uint32_t time) const;

  /// The same for a read, which more may be known of.
  bool covers_read(std::uint32_t block, std::uint32_t agent, std::uint32_t time) const;
  /// Without the stores of its own block's threads.
  VectorClock without_stores() const;

  void add(const Span& span);
  /// Only their reads.
  void add_reads(const Span& span);
  void add_whole_block(std::uint32_t time);
  void join(const VectorClock& other);

  /// Whether they are copies of one another.
  friend bool operator==(const VectorClock&, const VectorClock&) = default;

 private:
  struct Block {
    std::uint32_t time = 0;
    std::uint32_t read_time = 0;
    std::vector<Span> spans;  ///< By warp. No two hold the same lane.

    void add(Span span);
    friend bool operator==(const Block&, const Block&) = default;
  };
  using BlockPointer = std::shared_ptr<const Block>;

  /// A tree over the digits of blocks' numbers, the lowest first, which ends where a number does.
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
