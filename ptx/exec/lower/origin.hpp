#pragma once

#include <vector>

#include "ptx/exec/program/lowered_kernel.hpp"

namespace ptxstep::ptx {

/// For each location of a body, returns the innermost line of its inlining chain that is user code.
std::vector<Origin> users_origins(const Module& module, const Body& body);

}  // namespace ptxstep::ptx
