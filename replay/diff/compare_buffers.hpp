#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "replay/diff/compare_launches.hpp"
#include "replay/diff/comparison_cache.hpp"

namespace ptxstep {

/// A buffer of one launch, and the one that stands for it in another.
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

/// How their contents differed before the launches, if they did.
std::optional<std::string> compare_buffer_inputs(const BufferPair& pair);

/// The figures of their contents afterwards: for each view, and for what a launch wrote outside it.
/// Nothing if neither wrote what differs, unless `counts_unwritten` says so.
std::optional<std::vector<BufferReport>> compare_buffer_outputs(
    const BufferPair& pair, const PairedContents& after,
    const std::function<bool()>& counts_unwritten);

}  // namespace ptxstep
