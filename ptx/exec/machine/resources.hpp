#pragma once

#include "ptx/exec/machine/fault.hpp"

namespace ptxstep::ptx {

/// Lets the block's warps that wait for a Resource try again.
void wake_resource_waiters(BlockState& block);

/// Changes the warp's number of registers. Returns false if its block has too few to spare.
bool try_to_set_register_count(Warp& warp, std::uint32_t count);

/// Gives back what a warp held when its last lane exited at `site`. Faults if it was the block's
/// last warp, and tensor memory is still allocated.
void release_resources_at_exit(const Site& site);

}  // namespace ptxstep::ptx
