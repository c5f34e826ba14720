#pragma once

#include <string>
#include <vector>

#include "ptx/link/unit.hpp"

namespace ptxstep::ptx {

/// Merges the units into one module that ptxas accepts. The first non-weak definition of a name is
/// kept. Clashing local names are renamed, and source files are renumbered.
std::string merge_units(const std::vector<const Unit*>& units);

}  // namespace ptxstep::ptx
