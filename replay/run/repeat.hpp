#pragma once

#include <set>

#include "replay/report/report.hpp"

namespace ptxstep {

struct RepeatedOutcome {
  Outcome outcome;  ///< Of the first run, or of the first that faulted.
  std::vector<double> milliseconds;
  std::uint64_t disagreeing_runs = 0;
  std::set<std::string> unstable_buffers;  ///< Those that the runs disagree on.

  /// Adds the times, what the kernel printed, and whether the runs agreed.
  void describe_in(LaunchReport& report) const;
};

/// Runs a launch `count` times, each from the same inputs.
RepeatedOutcome run_repeatedly(Device& device, const Launch& launch, std::uint64_t count);

}  // namespace ptxstep
