#pragma once

#include "ptx/exec/executor.hpp"
#include "ptx/exec/lowered_kernel.hpp"

namespace ptxstep::ptx {

/// Turns a kernel, and every function that it can reach, into ops.
LoweredKernel lower_kernel(const Module& module, const Function& kernel,
                           const LoweringOptions& options);

}  // namespace ptxstep::ptx
