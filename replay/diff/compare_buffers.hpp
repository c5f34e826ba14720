#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "replay/diff/compare_launches.hpp"
#include "replay/diff/comparison_cache.hpp"

namespace ptxstep {

/// A buffer of one launch, and its counterpart in another.
struct BufferPair {
  const LaunchSide& a;
  const LaunchSide& b;
  std::size_t in_a;
  std::size_t in_b;
  const CompareOptions& options;
  const BufferMatching& matching;
  ComparisonCache& cache;
  LaunchViews& views_of_a;
};

/// Describes how the two buffers differed before the launches, if they did.
std::optional<std::string> compare_buffer_inputs(const BufferPair& pair);

/// Compares the buffers after the launches: a report for each view, and for writes outside it.
/// Returns nothing if neither launch wrote what differs, unless `counts_unwritten` returns true.
std::optional<std::vector<BufferReport>> compare_buffer_outputs(
    const BufferPair& pair, const PairedContents& after,
    const std::function<bool()>& counts_unwritten);

}  // namespace ptxstep
