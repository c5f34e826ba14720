#pragma once

#include <optional>
#include <string>

#include "harness/device/device.hpp"

namespace ptxstep {

/// Describes how the code of two launches differs, if it does. Ignores line numbers, the module's
/// other kernels, and machine code that the device did not run.
std::optional<std::string> code_difference(const Launch& a, const DeviceInfo& device_a,
                                           const Launch& b, const DeviceInfo& device_b);

}  // namespace ptxstep
