#include "harness/open_device.hpp"

#include <limits>

#include "base/text.hpp"
#include "harness/checking_device.hpp"
#include "harness/cpu/cpu_device.hpp"
#include "harness/gpu/gpu_device.hpp"

namespace ptxstep {

std::unique_ptr<Device> open_device(const DeviceOptions& options) {
  const std::string name = to_lower(options.name);
  const bool needs_cpu =
      options.seed != 0 || !options.blocks.empty() || options.model != 0 || options.strict;
  if (name == "cpu" || (name == "auto" && needs_cpu)) {
    return open_cpu(options);
  }
  if (needs_cpu) {
    throw InputError(
        "--device {}: --seed, --model, --strict and a choice of blocks are for the CPU",
        options.name);
  }
  if (name == "gpu") {
    return open_gpu(0, options);
  }
  if (name == "auto" && options.check) {
    return open_checking_device(options);
  }
  if (name == "auto") {
    try {
      return open_gpu(0, options);
    } catch (const NoGpuError&) {
      return open_cpu(options);
    }
  }
  const auto ordinal = name.starts_with("gpu:") ? parse_unsigned(name.substr(4)) : std::nullopt;
  if (!ordinal || *ordinal > std::numeric_limits<int>::max()) {
    throw InputError("--device {}: expected auto, cpu, gpu or gpu:N", options.name);
  }
  return open_gpu(static_cast<int>(*ordinal), options);
}

}  // namespace ptxstep
