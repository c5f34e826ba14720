#pragma once

#include <algorithm>

#include "ptx/container/module_info.hpp"

namespace ptxstep {

/// cuDNN generates kernels, as for PyTorch's attention, and compiles them so that each of their
/// hundreds of scalar constants becomes a variable in global memory. A cubin does not say that they
/// are constants.
inline bool is_generated_cudnn_constant(const ptx::ModuleInfo& module,
                                        const ptx::VariableInfo& variable) {
  return variable.size <= sizeof(std::uint64_t) &&
         std::ranges::all_of(module.kernels, [](const ptx::KernelInfo& kernel) {
           return kernel.name.starts_with("cudnn_generated_");
         });
}

}  // namespace ptxstep
