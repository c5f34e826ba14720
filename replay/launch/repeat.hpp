#pragma once

#include <map>

#include "replay/diff/compare_launches.hpp"
#include "snapshot/format/snapshot.hpp"

namespace ptxstep {

struct RepeatedOutcome {
  Outcome outcome;  ///< Of the first run, or of the first that went wrong.
  std::vector<double> milliseconds;
  std::uint64_t disagreeing_runs = 0;
  std::optional<Finding> disagreement;  ///< The first difference from the first run.
  /// For each buffer that varies between runs, the byte range that covers the differences.
  std::map<std::size_t, ByteRange> unstable;
  std::uint64_t clean_runs_before_fault = 0;

  /// Adds the times, what the kernel printed, and a finding if the runs disagreed.
  void describe_in(LaunchReport& report, const RecordedLaunch* recorded = nullptr) const;

 private:
  bool is_noise(const Finding& finding, const RecordedLaunch& recorded) const;
};

/// Runs a launch `count` times, each from the same inputs, and compares the runs under `compare`.
RepeatedOutcome run_repeatedly(Device& device, const Launch& launch, std::uint64_t count,
                               const CompareOptions& compare = {});

}  // namespace ptxstep
