#pragma once

#include "investigate/step/side.hpp"
#include "investigate/step/step.hpp"

namespace ptxstep {

/// Compares two runs of a launch. If they differ, the first finding says where they diverge, and
/// `whole` gets the labels of the two sides.
LaunchReport step_sides(std::uint64_t number, Side& a, Side& b, const StepOptions& options,
                        Report& whole);

}  // namespace ptxstep
