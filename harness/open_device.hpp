#pragma once

#include "harness/device/device.hpp"

namespace ptxstep {

/// The CPU or a GPU, as `options` name it. Throws InputError.
std::unique_ptr<Device> open_device(const DeviceOptions& options);

}  // namespace ptxstep
