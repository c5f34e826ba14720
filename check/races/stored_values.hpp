#pragma once

#include "ptx/exec/machine/observer.hpp"

// What a write is about to leave in memory, worked out before it is made.

namespace ptxstep::ptx {

/// Whether a lower lane of the same plain store has the same address and another value.
bool lanes_store_other_values(const Accesses& accesses, unsigned lane);

/// The lanes whose store or atomic is about to leave its place as it was, as a failed swap does.
LaneMask idle_lanes(const Accesses& accesses);

}  // namespace ptxstep::ptx
