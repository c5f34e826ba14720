#pragma once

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
  std::vector<std::string> warnings;  ///< The program's standard error has had them already.
};

/// Throws SystemError if it is not installed.
fs::path find_injected_library();

/// Runs the program with the recorder injected, then finishes the snapshots that are whole. That is
/// done here because a program may end without running any of its own code.
CaptureResult capture_program(CaptureSettings settings, bool output_to_standard_error);

}  // namespace ptxstep
