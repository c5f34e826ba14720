#pragma once

#include <optional>
#include <string>

#include "replay/diff/compare_launches.hpp"

namespace ptxstep {

struct PrintedComparison {
  std::optional<Finding> difference;
  std::string problem;  ///< Why the comparison could not be completed.
};

/// Compares what two launches printed, ignoring the order of threads. Both must have outcomes.
/// There is nothing to compare if either launch was captured or shrunk.
PrintedComparison compare_printed(const LaunchSide& a, const LaunchSide& b);

}  // namespace ptxstep
