#pragma once

#include <array>
#include <memory>
#include <vector>

#include "ptx/warp/lanes.hpp"

namespace ptxstep::ptx {

/// An agent is what a vector clock tracks: a thread, or one kind of a thread's asynchronous work. A
/// block's threads are the agents below this number.
constexpr std::uint32_t max_block_agents = 1024;

/// Some synchronisation orders only part of what came before it. A clock keeps each part apart.
enum class Layer : std::uint8_t {
  All,
  Reads,
  MbarrierInits,
  SharedMemory,
  // An access is in these layers once a proxy fence for its space has followed it.
  SharedProxy,
  GlobalProxy,
};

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
  std::uint32_t block_time() const { return own_ ? own_->times.front() : 0; }
  bool covers(std::uint32_t block, std::uint32_t agent, std::uint32_t time,
              Layer layer = Layer::All) const;
  /// Whether the clock covers anything that the block has done.
  bool knows_of(std::uint32_t block) const { return entry_for(block) != nullptr; }

  /// A clock that covers, in `layer` alone, what this one covers of its own block's threads.
  VectorClock as_layer(Layer layer) const;
  /// A copy that covers its own block's threads only in `layer`.
  VectorClock restricted_to(Layer layer) const;

  void add(const Span& span, Layer layer = Layer::All);
  void add_whole_block(std::uint32_t time);
  void join(const VectorClock& other);

  /// Compares identity, not contents: true if one clock is a copy of the other.
  friend bool operator==(const VectorClock&, const VectorClock&) = default;

 private:
  struct Block {
    std::array<std::uint32_t, 6> times{};  ///< For each layer, the time of all the block's threads.
    std::vector<Span> spans;               ///< Sorted by warp. No two hold the same lane.

    /// Whether `times` already covers the span.
    bool implies(const Span& span) const;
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
  const Block* entry_for(std::uint32_t block) const {
    return (block == block_ ? own_ : find(others_.get(), block)).get();
  }

  std::uint32_t block_ = 0;
  BlockPointer own_;
  NodePointer others_;
};

}  // namespace ptxstep::ptx
