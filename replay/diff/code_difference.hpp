#pragma once

#include <optional>
#include <string>

#include "harness/device/device.hpp"

namespace ptxstep {

/// How the code that two launches ran differs, if it does. Line numbers, the module's other
/// kernels, and machine code that a device did not run, are no difference.
std::optional<std::string> code_difference(const Launch& a, const DeviceInfo& device_a,
                                           const Launch& b, const DeviceInfo& device_b);

}  // namespace ptxstep
