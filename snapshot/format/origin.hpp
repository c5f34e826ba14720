#pragma once

#include <string>
#include <vector>

#include "snapshot/model/device_info.hpp"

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

/// Returns `device` as the origin of its replay of a snapshot from `recorder`. The CPU imitates the
/// recording GPU unless it was told otherwise, and later replays must do the same.
inline DeviceInfo as_imitating(DeviceInfo device, const DeviceInfo& recorder) {
  if (device.kind == "cpu" &&
      (device.architecture == 0 || device.architecture == recorder.architecture)) {
    device.architecture = recorder.architecture;
    device.multiprocessors = recorder.multiprocessors;
  }
  return device;
}

}  // namespace ptxstep
