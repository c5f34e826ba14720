#pragma once

#include <string_view>

#include "base/text.hpp"

namespace ptxstep {

/// Whether a kernel belongs to a library whose kernels wait for those of other ranks.
inline bool is_collective(std::string_view kernel) {
  return contains(kernel, "nccl") || contains(kernel, "nvshmem");
}

/// Whether an operator starts a collective of `torch.distributed`.
inline bool starts_collective(std::string_view name) {
  return name.starts_with("c10d::") || (name.starts_with("_c10d_functional") &&
                                        !contains(name, "wait") && !contains(name, "wrap"));
}

}  // namespace ptxstep
