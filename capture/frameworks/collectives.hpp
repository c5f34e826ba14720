#pragma once

#include <string_view>

#include "base/text.hpp"

namespace ptxstep {

/// Whether a kernel belongs to a library whose kernels wait for those of other ranks.
inline bool is_collective(std::string_view kernel) {
  return contains(kernel, "nccl") || contains(kernel, "nvshmem");
}

}  // namespace ptxstep
