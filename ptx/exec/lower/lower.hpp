#pragma once

#include "ptx/exec/lower/function_builder.hpp"

namespace ptxstep::ptx {

/// Turns a kernel, and every function that it can reach, into ops.
LoweredKernel lower_kernel(const Module& module, const Function& kernel,
                           const LoweringOptions& options, LowerFunction lower_instruction);

}  // namespace ptxstep::ptx
