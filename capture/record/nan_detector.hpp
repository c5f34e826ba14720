#pragma once

#include <optional>

#include "harness/model/outcome.hpp"

namespace ptxstep {

/// A finding if the launch wrote a NaN and read none. It says how the element type was decided.
std::optional<Finding> find_new_nan(const Launch& launch, const Outcome& outcome);

}  // namespace ptxstep
