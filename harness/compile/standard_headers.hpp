#pragma once

#include <vector>

#include "snapshot/model/code.hpp"

namespace ptxstep {

/// What nvcc's users have without including anything. It is one of the standard headers.
constexpr std::string_view prelude_header_name = "ptxstep_prelude.h";

/// Stand-ins for the headers that kernels include and NVRTC lacks or cannot compile.
const std::vector<SourceFile>& standard_headers();

}  // namespace ptxstep
