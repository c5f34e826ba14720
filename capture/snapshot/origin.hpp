#pragma once

#include <string>
#include <vector>

#include "harness/device.hpp"

namespace ptxstep {

/// Where a snapshot came from.
struct Origin {
  std::string command;                 ///< "run", "capture", "replay" or "api".
  std::vector<std::string> arguments;  ///< The spec, the program's command line, or the snapshot.
  DeviceInfo device;
  std::string toolkit;  ///< Such as "NVRTC 13.0" or "CUDA 13.0", where known.
  std::string producer = "ptxstep " PTXSTEP_VERSION;
  std::string created;  ///< In UTC. The writer fills it in.
};

}  // namespace ptxstep
