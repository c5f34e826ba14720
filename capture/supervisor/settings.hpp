#pragma once

#include <string>
#include <vector>

#include "base/files.hpp"
#include "capture/protocol/watch.hpp"

namespace ptxstep {

struct CaptureSettings {
  fs::path snapshot;
  bool overwrite = false;
  std::string kernel_pattern;
  std::string nvtx_range;
  std::vector<std::string> ignore_patterns;
  Watch watch;
  bool all_memory = false;
  std::uint64_t budget = UINT64_MAX;  ///< The limit on each snapshot's data, in bytes.
  std::vector<std::string> program;

  bool output_to_standard_error = false;
  bool exact_bounds = false;
  bool watch_nvrtc = true;
};

}  // namespace ptxstep
