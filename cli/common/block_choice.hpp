#pragma once

#include <string>
#include <vector>

#include "base/geometry.hpp"

namespace ptxstep {

/// Parses the values of --block. Each is a block index, bare or as a report prints it, and any
/// coordinate may be a range.
std::vector<Dim3> parse_blocks(const std::vector<std::string>& choices);

}  // namespace ptxstep
