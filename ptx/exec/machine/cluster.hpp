#pragma once

#include "ptx/exec/machine/state.hpp"
#include "ptx/exec/machine/stop_signal.hpp"

namespace ptxstep::ptx {

/// Holds and runs one cluster at a time, which in most launches is one block. The object is reused,
/// so memory does not grow with the grid.
class Cluster {
 public:
  enum class Status : std::uint8_t {
    Finished,
    Stalled,    ///< The cluster seems to be waiting for another cluster.
    Preempted,  ///< Only under a seeded schedule.
    Stopped,
  };

  Cluster(const LaunchState& launch, Tally& tally);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;

  /// Sets up cluster `number` of the grid, and discards the previous cluster's state.
  void start(std::uint64_t number, ByteRange cancellable);
  /// Runs the warps in turn until there is a Status to return. Throws Fault.
  Status run(StopSignal& stop);

  std::uint64_t number() const { return number_; }
  ClusterState& state() { return state_; }
  /// Returns whether the cluster has changed global memory since the last call.
  bool take_progress();
  /// Hashes all the state that decides what the cluster does next, except global memory.
  Digest state_digest() const;

 private:
  struct Round {
    bool has_run = false;
    bool is_polling = false;
  };

  void start_block(BlockState& block, const Dim3& position) const;
  Round run_round();
  bool is_live() const;

  const LaunchState& launch_;
  ClusterState state_;
  std::vector<Warp*> turns_;
  std::uint64_t number_ = 0;
  unsigned rounds_ = 0;
  bool has_progressed_ = false;
};

}  // namespace ptxstep::ptx
