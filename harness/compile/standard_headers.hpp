#pragma once

#include <vector>

#include "snapshot/model/code.hpp"

namespace ptxstep {

/// The header, among standard_headers(), that declares what nvcc provides without an `#include`.
constexpr std::string_view prelude_header_name = "ptxstep_prelude.h";

/// Stand-ins for the headers that kernels include and NVRTC lacks or cannot compile.
const std::vector<SourceFile>& standard_headers();

}  // namespace ptxstep
