#pragma once

#include "replay/result/report.hpp"

namespace ptxstep {

class ComparisonCache;

struct CompareOptions {
  Tolerance tolerance;
  ViewChoices views;
  bool keeps_contents = false;  ///< Whether the report holds on to what differs, for a page.
};

/// One side of a comparison.
struct LaunchSide {
  const Launch& launch;
  const std::optional<Outcome>& outcome;
  const DeviceInfo& device;
  const std::string& label;
  bool is_fresh = false;  ///< It has just run, so its findings need not say whose they are.
};

/// A report that names the launch, and says nothing of it yet.
LaunchReport begin_launch_report(std::uint64_t number, const Launch& launch);

/// Compares what two launches did, and finds what already differed if that is not the same.
LaunchReport compare_launches(std::uint64_t number, const LaunchSide& a, const LaunchSide& b,
                              const CompareOptions& options);
/// The same, for one of a series of comparisons that have the same options.
LaunchReport compare_launches(std::uint64_t number, const LaunchSide& a, const LaunchSide& b,
                              const CompareOptions& options, ComparisonCache& cache);

}  // namespace ptxstep
