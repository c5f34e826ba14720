#pragma once

#include "base/process.hpp"
#include "harness/device/device.hpp"
#include "harness/gpu/address_space.hpp"

namespace ptxstep {

/// What replaying for a captured program needs beyond the usual options.
struct GpuSetup {
  /// The program's environment variables that decide how GPUs are numbered.
  Environment environment;
  /// If not empty, these ranges hold every launch's buffers. They stay mapped, and keep their
  /// contents from launch to launch.
  std::vector<AddressRange> fixed_mappings;
};

/// The device that runs launches on a GPU, in a child process. Throws NoGpuError.
std::unique_ptr<Device> open_gpu(int ordinal, const DeviceOptions& options, GpuSetup setup = {});

}  // namespace ptxstep
