#pragma once

#include "harness/device.hpp"
#include "harness/gpu/driver.hpp"

namespace ptxstep {

/// The device that runs launches on a GPU, in a child process. Throws NoGpuError.
std::unique_ptr<Device> open_gpu(int ordinal, const DeviceOptions& options);

}  // namespace ptxstep
