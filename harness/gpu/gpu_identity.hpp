#pragma once

#include <string>
#include <vector>

namespace ptxstep {

/// What tells one card from another. A GPU's number does not: a scheduler renumbers them.
struct GpuIdentity {
  std::string uuid;     ///< As nvidia-smi gives it, such as "GPU-5ebe9f43-…".
  std::string serial;   ///< Empty if the card has none, or there is no NVML.
  std::string pci_bus;  ///< Empty if the driver does not say.
};

/// The GPUs that this process may use, by number. It makes no context. Throws NoGpuError if
/// there are none, and DriverError if the driver is broken.
std::vector<GpuIdentity> identify_gpus();

}  // namespace ptxstep
