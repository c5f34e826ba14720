#pragma once

#include <optional>
#include <string>

#include "replay/diff/compare_launches.hpp"

namespace ptxstep {

struct PrintedComparison {
  std::optional<Finding> difference;
  std::string problem;  ///< Why it cannot be told whether there is one.
};

/// Compares what two launches printed, in any order of their threads. Both have outcomes. There is
/// nothing to compare if one was captured, or shrunk.
PrintedComparison compare_printed(const LaunchSide& a, const LaunchSide& b);

}  // namespace ptxstep
