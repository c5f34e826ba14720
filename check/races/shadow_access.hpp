#pragma once

#include <cstdint>
#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include "check/ordering/vector_clock.hpp"
#include "ptx/events/events.hpp"

namespace ptxstep::ptx {

/// The shadow memory's record of one earlier access.
struct ShadowAccess {
  std::uint32_t time = 0;  ///< Zero if the record is empty.
  std::uint32_t block = 0;
  Pc pc = 0;
  std::uint16_t agent = 0;  ///< A thread of the block, or its asynchronous work.
  bool writes : 1 = false;
  bool changes : 1 = false;     ///< It writes, and is not a poll that leaves the value as it was.
  bool is_strong : 1 = false;   ///< Atomic, volatile or relaxed.
  bool moves_data : 1 = false;  ///< A volatile store, or a volatile load that is not of a flag.
  bool swaps : 1 = false;
  bool is_on_mbarrier : 1 = false;
  bool frees : 1 = false;
  bool is_repeated : 1 = false;  ///< Another thread concurrently stored the same value.
  /// This field also fills the last byte, so the struct is copied in one move.
  MemoryScope scope = MemoryScope::Gpu;

  bool is_by_thread() const { return agent < max_block_agents; }
  Asynchrony asynchrony() const { return static_cast<Asynchrony>(agent / max_block_agents); }
  ThreadStep step() const { return {0, block, pc, agent % max_block_agents}; }
};

/// The reads that did not fit in a page's shadow cells, as a linked list for each cell.
class OverflowReads {
 public:
  bool is_empty() const { return heads_.empty(); }

  /// First drops the newest reads while they satisfy `is_past`, to keep the list short.
  template <typename IsPast>
  void add(std::size_t cell, std::size_t cells, const ShadowAccess& read, const IsPast& is_past) {
    heads_.resize(cells);
    while (heads_[cell] != 0 && is_past(nodes_[heads_[cell] - 1].read)) {
      pop(cell);
    }
    if (unused_ == 0 && nodes_.size() < max_nodes) {
      nodes_.emplace_back();
      unused_ = static_cast<std::uint16_t>(nodes_.size());
    }
    if (const std::uint16_t number = unused_; number != 0) {
      unused_ = std::exchange(nodes_[number - 1], {read, heads_[cell]}).next;
      heads_[cell] = number;
    }
  }

  template <typename Visit>
  void take_each(std::size_t cell, const Visit& visit) {
    while (heads_[cell] != 0) {
      visit(nodes_[heads_[cell] - 1].read);
      pop(cell);
    }
  }

  /// Splits each cell into `parts`, which all have its reads.
  void refine(std::size_t parts) {
    OverflowReads coarse = std::exchange(*this, {});
    const std::size_t cells = coarse.heads_.size();
    for (std::size_t cell = 0; cell < cells; ++cell) {
      coarse.take_each(cell, [&](const ShadowAccess& read) {
        for (std::size_t part = 0; part < parts; ++part) {
          add(cell * parts + part, cells * parts, read, [](const ShadowAccess&) { return false; });
        }
      });
    }
  }

  void clear() {
    heads_.clear();
    nodes_.clear();
    unused_ = 0;
  }

 private:
  static constexpr std::size_t max_nodes = 8192;

  /// Nodes are numbered from 1, and 0 ends a list.
  struct Node {
    ShadowAccess read;
    std::uint16_t next = 0;
  };

  void pop(std::size_t cell) {
    const std::uint16_t number = heads_[cell];
    heads_[cell] = std::exchange(nodes_[number - 1].next, unused_);
    unused_ = number;
  }

  std::vector<std::uint16_t> heads_;
  std::vector<Node> nodes_;
  std::uint16_t unused_ = 0;
};

/// The threads that concurrently stored the same value. Maps a cell, block and warp to the lanes
/// that stored, and the time of the first such store.
using IdenticalStores = std::map<std::tuple<std::size_t, std::uint32_t, std::uint32_t>,
                                 std::pair<LaneMask, std::uint32_t>>;

}  // namespace ptxstep::ptx
