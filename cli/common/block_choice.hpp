#pragma once

#include <string>
#include <vector>

#include "base/geometry.hpp"

namespace ptxstep {

/// The blocks that the values of --block name. Each is a place, bare or as a report prints it, and
/// each of its coordinates may be a range.
std::vector<Dim3> parse_blocks(const std::vector<std::string>& choices);

}  // namespace ptxstep
