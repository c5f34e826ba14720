#pragma once

#include <string>
#include <vector>

namespace ptxstep {

/// Returns the symbols that match `wanted` when it is written as in source rather than as
/// demangled: without inline namespaces, and with parameters as they are declared.
std::vector<std::string> match_kernels_loosely(const std::string& wanted,
                                               const std::vector<std::string>& symbols);

}  // namespace ptxstep
