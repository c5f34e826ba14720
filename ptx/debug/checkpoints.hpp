#pragma once

#include <chrono>
#include <map>
#include <span>
#include <vector>

#include "ptx/exec/machine/state.hpp"

namespace ptxstep::debug {

/// Time is the number of warp instructions run since the launch began.
using Time = std::uint64_t;

/// What a debugger knows of a block beyond the executor's state.
struct BlockNotes {
  Time start = 0;
  std::uint32_t begun_warps = 0;       ///< A bit for each warp that has started.
  std::vector<ptx::LaneMask> written;  ///< The lanes written, for each warp and register.
};

inline BlockNotes& notes_of(const ptx::BlockState& block) {
  return *static_cast<BlockNotes*>(block.observed);
}

/// The saved state of a launch, at a moment when only one cluster was running.
struct Checkpoint {
  std::uint64_t cluster_number = 0;
  ptx::ClusterState cluster;
  std::vector<BlockNotes> notes;
  std::vector<Blob> memory;  ///< Checkpoints share the pages that are equal.

  void put_back(ptx::ClusterState& live, std::span<ptx::MappedRegion* const> regions) const;
};

/// A bounded set of checkpoints, which are densest near the one that was taken last.
class Checkpoints {
 public:
  /// Whether to take a checkpoint now. Near `destination` its cost is ignored, since the user is
  /// likely to step around there.
  bool is_due(Time now, Time destination) const;
  void take(Time now, std::uint64_t cluster_number, const ptx::ClusterState& cluster,
            std::span<ptx::MappedRegion* const> regions);
  /// Returns the last checkpoint at or before `time`. There is always one at time zero.
  const std::pair<const Time, Checkpoint>& latest(Time time) const {
    return *std::prev(by_time_.upper_bound(time));
  }

 private:
  void drop_least_useful(Time now);

  std::map<Time, Checkpoint> by_time_;
  std::chrono::steady_clock::time_point next_affordable_;
};

}  // namespace ptxstep::debug
