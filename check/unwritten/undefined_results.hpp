#pragma once

#include "check/tags/execution.hpp"

// The integer results that C++ leaves undefined. Ask before the instruction runs.

namespace ptxstep::ptx {

LaneMask lanes_dividing_by_zero(const Execution& execution);
/// The instruction must be known to work on signed integers.
LaneMask lanes_overflowing(const Execution& execution);

}  // namespace ptxstep::ptx
