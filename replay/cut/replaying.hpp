#pragma once

// What a replay must allow for in a shrunk snapshot.

#include "replay/result/report.hpp"
#include "snapshot/format/snapshot.hpp"

namespace ptxstep {

/// Adds the checkers, seed and timeout under which a shrunk snapshot fails, unless `given`
/// overrides them or asks for a GPU.
DeviceOptions options_to_replay(const Snapshot& snapshot, DeviceOptions given);

struct CutReplay {
  const RecordedLaunch& recorded;
  const Launch& launch;  ///< The launch as it was replayed.
  const Outcome& outcome;
  const DeviceOptions& device;
  bool has_new_code = false;
};

/// Changes the verdict to NotChecked if it may be due to what was cut. Adds a note to a clean
/// verdict that says what it covers.
void allow_for_cut(const CutReplay& replay, LaunchReport& report);

}  // namespace ptxstep
