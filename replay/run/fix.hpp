#pragma once

#include "replay/result/report.hpp"
#include "snapshot/format/snapshot.hpp"
#include "snapshot/model/launch_range.hpp"

namespace ptxstep {

/// Turns the checkers on if they found a fault in one of those launches, unless a GPU is asked for.
DeviceOptions options_to_judge_fix(const Snapshot& snapshot, LaunchRange launches,
                                   DeviceOptions given);

/// If the recording has a fault or a NaN, and `launch`, with its changed code, has none: a report
/// of whether that proves a fix. It does only if the recorded code still goes wrong on this device,
/// and there are no `doubts` that the changed code reads the recorded memory as it was meant.
std::optional<LaunchReport> judge_fix(std::size_t number, const RecordedLaunch& recorded,
                                      const Launch& launch, const Outcome& replayed, Device& device,
                                      const std::vector<std::string>& doubts);

}  // namespace ptxstep
