#include "snapshot/model/device_info.hpp"

#include <fmt/core.h>

namespace ptxstep {

std::string to_string(const DeviceInfo& info) {
  if (info.kind != "gpu") {
    return info.kind;
  }
  return fmt::format("gpu ({}, sm_{})", info.name, info.architecture);
}

}  // namespace ptxstep
