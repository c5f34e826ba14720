#pragma once

#include <vector>

#include "ptx/exec/program/lowered_kernel.hpp"

namespace ptxstep::ptx {

/// For each location of a body, the innermost of its inlined calls that is in the user's own code.
std::vector<Origin> users_origins(const Module& module, const Body& body);

}  // namespace ptxstep::ptx
