#pragma once

#include <string>
#include <utility>
#include <vector>

namespace ptxstep {

using IndexPairs = std::vector<std::pair<std::size_t, std::size_t>>;

/// The places in each of a longest common subsequence, by Myers's algorithm. Where the two differ
/// in thousands of places, it is only their common start and end.
IndexPairs common_subsequence(const std::vector<std::string>& a, const std::vector<std::string>& b);

}  // namespace ptxstep
