#pragma once

#include <string>
#include <vector>

#include "ptx/link/unit.hpp"

namespace ptxstep::ptx {

/// The text of one module, which ptxas takes too. Of several definitions of a name, the first that
/// is not weak is kept. Local names that clash are changed, and source files are numbered afresh.
std::string merge_units(const std::vector<const Unit*>& units);

}  // namespace ptxstep::ptx
