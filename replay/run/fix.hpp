#pragma once

#include "capture/snapshot/snapshot.hpp"
#include "replay/report/report.hpp"

namespace ptxstep {

/// If the recording has a fault or a NaN, and `launch`, with its changed code, has none: a report
/// of whether that proves a fix. It does only if the recorded code still goes wrong on this device.
std::optional<LaunchReport> judge_fix(std::size_t number, const RecordedLaunch& recorded,
                                      const Launch& launch, const Outcome& replayed,
                                      Device& device);

}  // namespace ptxstep
