#pragma once

// The options that replace a snapshot's code: --with, -D, --option and --grid.

#include "cli/common/shared_options.hpp"
#include "replay/launch/code_changer.hpp"

namespace ptxstep {

Options code_change_options();
CodeChange read_code_change(const Arguments& arguments);

/// A snapshot's replay with changed code, for a command that examines it.
struct ChangedRun {
  Snapshot snapshot;  ///< It goes by the name of the code's file.
  std::vector<std::string> notes;
};

/// Empty if the arguments change nothing.
std::optional<ChangedRun> run_changed_code(const Snapshot& snapshot, LaunchRange launches,
                                           const DeviceOptions& device, const Arguments& arguments);

}  // namespace ptxstep
