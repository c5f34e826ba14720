#pragma once

#include "harness/device/device.hpp"

namespace ptxstep {

/// Checks code on the CPU where it has PTX, and on the first GPU where it has none. Its `info` is
/// that of the device that it last chose.
std::unique_ptr<Device> open_checking_device(const DeviceOptions& options);

}  // namespace ptxstep
