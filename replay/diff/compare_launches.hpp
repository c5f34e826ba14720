#pragma once

#include "replay/result/report.hpp"

namespace ptxstep {

class ComparisonCache;

struct CompareOptions {
  Tolerance tolerance;
  ViewChoices views;
  bool keeps_contents = false;  ///< Keep differing contents in the report, for the HTML page.
};

/// One side of a comparison.
struct LaunchSide {
  const Launch& launch;
  const std::optional<Outcome>& outcome;
  const DeviceInfo& device;
  const std::string& label;
  bool is_fresh = false;  ///< This side has just run, so its findings need not name the side.
};

/// Returns a report that identifies the launch and has no results yet.
LaunchReport begin_launch_report(std::uint64_t number, const Launch& launch);

/// Compares the outcomes of two launches, and reports what already differed before they ran.
LaunchReport compare_launches(std::uint64_t number, const LaunchSide& a, const LaunchSide& b,
                              const CompareOptions& options);
/// The same, with a cache. All comparisons that share the cache must have the same options.
LaunchReport compare_launches(std::uint64_t number, const LaunchSide& a, const LaunchSide& b,
                              const CompareOptions& options, ComparisonCache& cache);

}  // namespace ptxstep
