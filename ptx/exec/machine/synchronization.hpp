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

/// Who waits where, for a block in which no thread can go on.
Finding describe_deadlock(BlockState& block);

}  // namespace ptxstep::ptx
