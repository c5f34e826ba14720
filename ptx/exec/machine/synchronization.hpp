#pragma once

#include "ptx/exec/machine/fault.hpp"

namespace ptxstep::ptx {

/// Records what `lanes` bring to a collective op, and completes it if they need no others.
bool try_collective(const Op& op, Warp& warp, LaneMask lanes);

/// Completes the collectives whose lanes have all come, perhaps to different ops of one kind.
void release_collectives(Warp& warp);

/// Counts the warp in at a barrier, if all of its lanes that have not exited are at the same one.
void arrive_at_barrier(Warp& warp);

/// Frees the warps at each barrier that is complete.
void release_barriers(BlockState& block);

/// Ends the phase of the cluster's barrier, if every thread has arrived or exited.
void release_cluster_barrier(ClusterState& cluster);

}  // namespace ptxstep::ptx
