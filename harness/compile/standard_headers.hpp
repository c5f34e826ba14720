#pragma once

#include <vector>

#include "harness/model/code.hpp"

namespace ptxstep {

/// Stand-ins for the C and C++ headers that kernels include and NVRTC does not have.
const std::vector<SourceFile>& standard_headers();

}  // namespace ptxstep
