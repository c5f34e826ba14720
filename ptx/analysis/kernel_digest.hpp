#pragma once

#include <string_view>

#include "base/digest.hpp"
#include "ptx/syntax/module.hpp"

namespace ptxstep::ptx {

/// Hashes the kernel's instructions, and the functions and variables that it can reach. Spacing,
/// line information, identifiers and the rest of the module do not affect the hash.
Digest kernel_digest(const Module& module, std::string_view kernel);

}  // namespace ptxstep::ptx
