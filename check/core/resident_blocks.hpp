#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "base/bytes.hpp"
#include "ptx/events/events.hpp"

namespace ptxstep::ptx {

/// A checker's state for each block that is running, by BlockStart::resident.
template <typename State>
class PerBlock {
 public:
  /// Returns the state for a new block. It still holds what the last block with this number left.
  State& start(std::uint32_t resident) {
    while (states_.size() <= resident) {
      states_.push_back(std::make_unique<State>());
    }
    return *states_[resident];
  }
  State& operator[](std::uint32_t resident) { return *states_[resident]; }
  const State& operator[](std::uint32_t resident) const { return *states_[resident]; }

 private:
  std::vector<std::unique_ptr<State>> states_;
};

inline std::uint32_t warp_count_of(const BlockStart& start) {
  return static_cast<std::uint32_t>(divide_up(start.threads, warp_size));
}

struct ResidentBlock {
  std::uint32_t number = 0;
  bool is_in_cluster = false;  ///< Other blocks of its cluster can access its shared memory.
  std::vector<LaneMask> live;  ///< The lanes of each warp that have not exited.

  std::size_t live_warps() const {
    return live.size() - static_cast<std::size_t>(std::ranges::count(live, 0U));
  }
};

/// Which threads are running.
class ResidentBlocks {
 public:
  void on(const BlockStart& start) {
    blocks_.resize(std::max<std::size_t>(blocks_.size(), start.resident + 1));
    ResidentBlock& block = blocks_[start.resident];
    block.number = start.block;
    block.is_in_cluster = start.cluster_size > 1;
    block.live.assign(warp_count_of(start), all_lanes);
    block.live.back() >>= warp_count_of(start) * warp_size - start.threads;
  }
  void on(const ThreadExit& exit) {
    blocks_[exit.step.resident].live[exit.step.warp] &= ~exit.step.lanes;
  }

  const ResidentBlock& operator[](std::uint32_t resident) const { return blocks_[resident]; }
  LaneMask live_lanes(const WarpStep& step) const { return blocks_[step.resident].live[step.warp]; }
  bool has_exited(const ThreadStep& step) const {
    return std::ranges::none_of(blocks_, [&](const ResidentBlock& each) {
      return each.number == step.block &&
             (each.live[step.thread / warp_size] >> step.thread % warp_size & 1U) != 0;
    });
  }

 private:
  std::vector<ResidentBlock> blocks_;
};

}  // namespace ptxstep::ptx
