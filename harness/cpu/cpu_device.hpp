#pragma once

#include "harness/device/device.hpp"

namespace ptxstep {

/// The device that executes PTX on this machine's cores.
std::unique_ptr<Device> open_cpu(const DeviceOptions& options);

}  // namespace ptxstep
