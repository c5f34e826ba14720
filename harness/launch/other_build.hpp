#pragma once

#include <optional>
#include <string>

#include "snapshot/model/launch.hpp"

namespace ptxstep {

/// A fatbin may hold machine code for the GPU that ran the launch, and PTX only for another GPU.
/// Such PTX may be another program: a library chooses its tile sizes, and so its grid, by the
/// target. Returns that PTX's target, such as "sm_120".
std::optional<std::string> target_of_other_build(const Launch& launch);

}  // namespace ptxstep
