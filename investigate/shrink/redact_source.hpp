#pragma once

#include "investigate/shrink/short_names.hpp"
#include "snapshot/model/code.hpp"

namespace ptxstep::shrink {

/// Removes comments, folder names, kernels not in `kernels` (which holds bare names), and the
/// device functions and variables that are then unused. The remaining text keeps its line numbers.
/// Macros are not expanded, so the caller must check that the result compiles.
Source redact_source(Source source, const std::set<std::string>& kernels, ShortNames& files);

}  // namespace ptxstep::shrink
