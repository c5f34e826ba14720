#pragma once

#include "investigate/shrink/short_names.hpp"
#include "snapshot/model/code.hpp"

namespace ptxstep::shrink {

/// The source without comments and folders, nor the kernels other than `kernels`, which are bare
/// names, nor the device functions and variables that nothing then mentions. What stays keeps its
/// line number. Macros are not expanded, so the caller must see whether it compiles.
Source redact_source(Source source, const std::set<std::string>& kernels, ShortNames& files);

}  // namespace ptxstep::shrink
