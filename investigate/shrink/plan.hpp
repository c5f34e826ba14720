#pragma once

#include "investigate/shrink/failure.hpp"
#include "investigate/shrink/shrink.hpp"

namespace ptxstep::shrink {

/// What the shrunk snapshot is to hold.
struct Plan {
  /// By their numbers in the whole snapshot.
  std::map<std::size_t, RecordedLaunch> launches;
  /// The device that the outcomes are of.
  DeviceInfo device;
  std::vector<std::string> remarks;  ///< For whoever gets the snapshot.
  std::vector<std::string> notes;    ///< For whoever makes it.
};

/// Cuts the failing launch, and those that it needs. Throws InputError if it was to be redacted
/// and cannot be.
Plan plan_snapshot(const Snapshot& snapshot, const Failure& failure, TrialRunner& runner,
                   const ShrinkOptions& options);

}  // namespace ptxstep::shrink
