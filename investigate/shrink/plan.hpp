#pragma once

#include "investigate/shrink/failure.hpp"
#include "investigate/shrink/shrink.hpp"

namespace ptxstep::shrink {

/// What the shrunk snapshot is to hold.
struct Plan {
  /// Keyed by each launch's number in the original snapshot.
  std::map<std::size_t, RecordedLaunch> launches;
  /// The device that produced the outcomes.
  DeviceInfo device;
  std::vector<std::string> remarks;  ///< Stored in the snapshot, for whoever receives it.
  std::vector<std::string> notes;    ///< Shown only to the user who runs `shrink`.
};

/// Cuts the failing launch and the launches that it needs. Throws InputError if redaction was
/// requested and is not possible.
Plan plan_snapshot(const Snapshot& snapshot, const Failure& failure, TrialRunner& runner,
                   const ShrinkOptions& options);

}  // namespace ptxstep::shrink
