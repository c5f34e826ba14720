#pragma once

// What a replay must allow for in a shrunk snapshot.

#include "replay/result/report.hpp"
#include "snapshot/format/snapshot.hpp"

namespace ptxstep {

/// Adds the checkers, seed and timeout under which a shrunk snapshot fails, where `given` leaves
/// room for them.
DeviceOptions options_to_replay(const Snapshot& snapshot, DeviceOptions given);

struct CutReplay {
  const RecordedLaunch& recorded;
  const Launch& launch;  ///< As it ran.
  const Outcome& outcome;
  const DeviceOptions& device;
  bool has_new_code = false;
};

/// Takes back a verdict that may be due to what was cut, and says what a clean one covers.
void allow_for_cut(const CutReplay& replay, LaunchReport& report);

}  // namespace ptxstep
