#pragma once

#include <string>
#include <vector>

namespace ptxstep {

enum class Health { Found, Missing, Broken };

/// One thing that ptxstep needs from the machine.
struct Diagnosis {
  std::string part;
  Health health = Health::Found;
  std::string detail;
};

/// Looks for the driver, GPUs, NVRTC, the toolkit's headers and CUPTI, and tries them together.
std::vector<Diagnosis> diagnose_machine();

}  // namespace ptxstep
