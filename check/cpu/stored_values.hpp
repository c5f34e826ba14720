#pragma once

#include "ptx/exec/machine/observer.hpp"

namespace ptxstep::ptx {

/// The lanes whose store or atomic will leave memory unchanged, as a failed compare-and-swap does.
LaneMask silent_lanes(const Op& op, Warp& warp, const MemoryAccess& event);

}  // namespace ptxstep::ptx
