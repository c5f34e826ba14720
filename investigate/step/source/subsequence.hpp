#pragma once

#include <string>
#include <utility>
#include <vector>

namespace ptxstep {

using IndexPairs = std::vector<std::pair<std::size_t, std::size_t>>;

/// Returns the index pairs of a longest common subsequence, by Myers's algorithm. If the sequences
/// differ in thousands of places, returns only their common prefix and suffix.
IndexPairs common_subsequence(const std::vector<std::string>& a, const std::vector<std::string>& b);

}  // namespace ptxstep
