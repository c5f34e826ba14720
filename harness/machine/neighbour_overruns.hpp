#pragma once

#include "harness/machine/patched_kernel.hpp"

namespace ptxstep {

/// Finds the accesses that leave one buffer and land in another, as happens in a pool. Machine code
/// does not show where a pointer came from, so the launch runs again with its buffers far apart.
std::vector<Finding> find_overruns_into_neighbours(const Launch& launch, PatchedKernel& patched);

}  // namespace ptxstep
