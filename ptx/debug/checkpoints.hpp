#pragma once

#include <chrono>
#include <map>
#include <span>
#include <vector>

#include "ptx/exec/machine/state.hpp"

namespace ptxstep::debug {

/// How many instructions warps have run since the launch began.
using Time = std::uint64_t;

/// What a debugger knows of a block beyond the executor's state.
struct BlockNotes {
  Time start = 0;
  std::uint32_t begun_warps = 0;       ///< One bit each.
  std::vector<ptx::LaneMask> written;  ///< For each warp, each of its registers.
};

inline BlockNotes& notes_of(const ptx::BlockState& block) {
  return *static_cast<BlockNotes*>(block.observed);
}

/// A launch at a moment when one cluster had the machine to itself.
struct Checkpoint {
  std::uint64_t cluster_number = 0;
  ptx::ClusterState cluster;
  std::vector<BlockNotes> notes;
  std::vector<Blob> memory;  ///< They share the pages that are equal.

  void put_back(ptx::ClusterState& live, std::span<ptx::MappedRegion* const> regions) const;
};

/// A bounded number of checkpoints, which lie closest together near the one that was taken last.
class Checkpoints {
 public:
  /// One just before where a run is heading is worth any cost, as the user will stay near there.
  bool is_due(Time now, Time destination) const;
  void take(Time now, std::uint64_t cluster_number, const ptx::ClusterState& cluster,
            std::span<ptx::MappedRegion* const> regions);
  /// The last that is not after `time`. The first is at time zero.
  const std::pair<const Time, Checkpoint>& latest(Time time) const {
    return *std::prev(by_time_.upper_bound(time));
  }

 private:
  void drop_least_useful(Time now);

  std::map<Time, Checkpoint> by_time_;
  std::chrono::steady_clock::time_point next_affordable_;
};

}  // namespace ptxstep::debug
