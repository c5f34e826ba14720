#pragma once

#include <string_view>

#include "base/digest.hpp"
#include "ptx/syntax/module.hpp"

namespace ptxstep::ptx {

/// A hash of the kernel's instructions, and of the functions and variables that it can reach.
/// Spacing, line information, the names of things and the rest of the module do not change it.
Digest kernel_digest(const Module& module, std::string_view kernel);

}  // namespace ptxstep::ptx
