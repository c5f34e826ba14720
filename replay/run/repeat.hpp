#pragma once

#include <map>

#include "capture/snapshot/snapshot.hpp"
#include "replay/report/report.hpp"

namespace ptxstep {

struct RepeatedOutcome {
  Outcome outcome;  ///< Of the first run, or of the first that faulted.
  std::vector<double> milliseconds;
  std::uint64_t disagreeing_runs = 0;
  /// For each buffer that the runs disagree on, the bytes within which they do.
  std::map<std::size_t, ByteRange> unstable;
  std::uint64_t clean_runs_before_fault = 0;

  /// Adds the times, what the kernel printed, and whether the runs agreed.
  void describe_in(LaunchReport& report, const RecordedLaunch* recorded = nullptr) const;
};

/// Runs a launch `count` times, each from the same inputs.
RepeatedOutcome run_repeatedly(Device& device, const Launch& launch, std::uint64_t count);

}  // namespace ptxstep
