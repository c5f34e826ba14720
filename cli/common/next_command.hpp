#pragma once

// Each function returns the command to suggest after a report, ready to paste, or an empty string.

#include <string>

#include "cli/common/arguments.hpp"
#include "replay/result/report.hpp"
#include "snapshot/format/snapshot.hpp"
#include "snapshot/model/launch_range.hpp"

namespace ptxstep {

std::string command_after_run(const Report& report, const Arguments& arguments);
std::string command_after_replay(const Report& report, const Snapshot& snapshot,
                                 const Arguments& arguments);
std::string command_after_diff(const Report& report, const Snapshot& a, const Snapshot& b,
                               const Arguments& arguments);
std::string command_after_show(const Snapshot& snapshot, LaunchRange launches);
std::string command_after_step(const Report& report, const Arguments& arguments);
std::string command_after_sweep(const Report& report, const Snapshot& snapshot);

/// A command that runs the same program under `capture` again and records only `launches`.
std::string command_to_capture_again(const Arguments& arguments, LaunchRange launches,
                                     FindingKind kind);

/// A command that explains a launch which went wrong when it was recorded.
std::string command_to_explain(const Snapshot& snapshot, std::uint64_t launch);

/// The capture that records one kernel's first NaN, however often a graph has launched it before.
std::string command_to_wait_for(const Arguments& arguments, const std::string& kernel);

/// Adds the captures that record the first differing operator in full on each side.
void add_commands_after_fingerprints(Report& report, const Snapshot& a, const Snapshot& b);

}  // namespace ptxstep
