#pragma once

#include <set>
#include <string_view>
#include <vector>

#include "ptx/syntax/module.hpp"

namespace ptxstep {

/// The functions and variables that `roots` name, those that these name in turn, and so on. A call
/// through a pointer may lead to any function. The names point into the module.
std::set<std::string_view> reachable_symbols(const ptx::Module& module,
                                             const std::vector<std::string_view>& roots);

}  // namespace ptxstep
