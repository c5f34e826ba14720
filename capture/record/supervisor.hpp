#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/process.hpp"
#include "capture/record/control_folder.hpp"

namespace ptxstep {

struct CaptureResult {
  ExitStatus status;
  bool used_cuda = false;
  std::vector<std::string> kernels;  ///< Every one that was launched, recorded or not.
  std::vector<fs::path> snapshots;
  std::vector<fs::path>
      faulted;  ///< Snapshots that end in a fault, in the order in which they did.
  /// Those that ended abruptly, perhaps with launches that nothing had waited for.
  std::set<std::string> unwaited_processes;
  std::vector<std::string> warnings;  ///< The program's standard error has had them already.
};

/// How the program is run, beyond what the recorder inside it is told.
struct ProgramOptions {
  bool output_to_standard_error = false;
  bool exact_bounds = false;
  bool watch_nvrtc = true;
};

/// Half the room that is left where a snapshot would go, and at most 64 GiB.
std::uint64_t default_budget(const fs::path& snapshot);

/// Throws SystemError if it is not installed.
fs::path find_injected_library();

/// Runs the program with the recorder injected, then finishes the snapshots that are whole. That is
/// done here because a program may end without running any of its own code.
CaptureResult capture_program(CaptureSettings settings, const ProgramOptions& options);

}  // namespace ptxstep
