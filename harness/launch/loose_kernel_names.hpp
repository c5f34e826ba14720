#pragma once

#include <string>
#include <vector>

namespace ptxstep {

/// The symbols that `wanted` names as a programmer would write it, where the demangler writes it
/// otherwise: without inline namespaces, and with parameters as their source declares them.
std::vector<std::string> match_kernels_loosely(const std::string& wanted,
                                               const std::vector<std::string>& symbols);

}  // namespace ptxstep
