#pragma once

#include "ptx/exec/machine/fault.hpp"

namespace ptxstep::ptx {

/// Records the operands of `lanes` at a collective op. If they need no other lanes, completes the
/// op and returns true.
bool try_collective(const Op& op, Warp& warp, LaneMask lanes);

/// Completes the collectives whose lanes have all arrived, perhaps at different ops of one kind.
void release_collectives(Warp& warp);

/// Counts the warp's arrival at a barrier, if all of its live lanes are at the same barrier.
void arrive_at_barrier(Warp& warp);

/// Frees the warps at each barrier that is complete.
void release_barriers(BlockState& block);

/// Ends the phase of the cluster's barrier, if every thread has arrived or exited.
void release_cluster_barrier(ClusterState& cluster);

}  // namespace ptxstep::ptx
