#pragma once

#include "replay/result/report.hpp"
#include "snapshot/format/snapshot.hpp"
#include "snapshot/model/launch_range.hpp"

namespace ptxstep {

/// Turns the checkers on if they found a fault in one of those launches, unless a GPU is asked for.
DeviceOptions options_to_judge_fix(const Snapshot& snapshot, LaunchRange launches,
                                   DeviceOptions given);

/// Reports whether changed code has fixed a recorded fault or NaN. Returns nothing if the recording
/// has none, or if `launch` still fails. A fix is proved only if the recorded code still fails on
/// this device, and `doubts` has no warning that the changed code may misread the recorded memory.
std::optional<LaunchReport> judge_fix(std::size_t number, const RecordedLaunch& recorded,
                                      const Launch& launch, const Outcome& replayed, Device& device,
                                      const std::vector<std::string>& doubts);

}  // namespace ptxstep
