#pragma once

#include "replay/diff/diff.hpp"

namespace ptxstep {

struct StepOptions {
  LaunchRange launches;
  DeviceOptions device;
  std::optional<std::string> against;  ///< A device, or "recording".
  CompareOptions compare;
  bool only_unexplained = false;
};

/// Runs a snapshot's launches on two devices, or on one against the recording. Stops at the first
/// launch that differs, and finds the instruction at which the difference starts.
Report step_snapshot(const Snapshot& snapshot, const StepOptions& options);

/// Finds that instruction for the first launch whose outputs differ between two snapshots.
Report step_snapshots(const Snapshot& a, const Snapshot& b, const StepOptions& options);

}  // namespace ptxstep
