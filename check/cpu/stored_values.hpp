#pragma once

#include "ptx/exec/machine/observer.hpp"

namespace ptxstep::ptx {

/// The lanes whose store or atomic is about to leave its place as it was, as a failed swap does.
LaneMask idle_lanes(const Op& op, Warp& warp, const MemoryAccess& event);

}  // namespace ptxstep::ptx
