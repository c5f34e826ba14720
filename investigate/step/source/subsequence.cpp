#include "investigate/step/source/subsequence.hpp"

#include <algorithm>

namespace ptxstep {
namespace {

/// The furthest index that a path reaches in the first sequence, indexed by the path's number of
/// edits and then by its number of deletions.
using FurthestPaths = std::vector<std::vector<std::size_t>>;

bool ends_by_insertion(const FurthestPaths& paths, std::size_t edits, std::size_t deletions) {
  return deletions == 0 ||
         (deletions < edits && paths[edits - 1][deletions - 1] < paths[edits - 1][deletions]);
}

std::size_t after_last_edit(const FurthestPaths& paths, std::size_t edits, std::size_t deletions) {
  if (edits == 0) {
    return 0;
  }
  return ends_by_insertion(paths, edits, deletions) ? paths[edits - 1][deletions]
                                                    : paths[edits - 1][deletions - 1] + 1;
}

IndexPairs matches_along(const FurthestPaths& paths, std::size_t deletions) {
  IndexPairs pairs;
  for (std::size_t edits = paths.size(); edits-- > 0;) {
    for (std::size_t i = paths[edits][deletions]; i-- > after_last_edit(paths, edits, deletions);) {
      pairs.emplace_back(i, i + edits - 2 * deletions);
    }
    deletions -= ends_by_insertion(paths, edits, deletions) ? 0 : 1;
  }
  std::ranges::reverse(pairs);
  return pairs;
}

IndexPairs common_ends(const std::vector<std::string>& a, const std::vector<std::string>& b) {
  IndexPairs pairs;
  const std::size_t shorter = std::min(a.size(), b.size());
  std::size_t start = 0;
  for (; start < shorter && a[start] == b[start]; ++start) {
    pairs.emplace_back(start, start);
  }
  for (std::size_t i = 1; start + i <= shorter && a[a.size() - i] == b[b.size() - i]; ++i) {
    pairs.emplace_back(a.size() - i, b.size() - i);
  }
  std::ranges::sort(pairs);
  return pairs;
}

}  // namespace

IndexPairs common_subsequence(const std::vector<std::string>& a,
                              const std::vector<std::string>& b) {
  constexpr std::size_t max_edits = 2048;
  FurthestPaths paths;
  for (std::size_t edits = 0; edits <= max_edits; ++edits) {
    paths.emplace_back();
    for (std::size_t deletions = 0; deletions <= edits; ++deletions) {
      std::size_t i = after_last_edit(paths, edits, deletions);
      std::size_t j = i + edits - 2 * deletions;
      for (; i < a.size() && j < b.size() && a[i] == b[j]; ++i, ++j) {
      }
      paths.back().push_back(i);
      if (i >= a.size() && j >= b.size()) {
        return matches_along(paths, deletions);
      }
    }
  }
  return common_ends(a, b);
}

}  // namespace ptxstep
