#pragma once

#include <functional>
#include <map>

#include "harness/device/device.hpp"
#include "harness/open_device.hpp"

namespace ptxstep {

using DeviceOpener = std::function<std::unique_ptr<Device>(const DeviceOptions&)>;

/// Runs launches on whichever device is asked for, and keeps devices open between runs.
class TrialRunner {
 public:
  /// A launch that does not fault is run `repeat` times.
  explicit TrialRunner(DeviceOpener open = open_device, std::uint64_t repeat = 1)
      : open_(std::move(open)), repeat_(repeat) {}

  /// A reference to a GPU device is valid until a GPU is requested with other options.
  Device& device(const DeviceOptions& options);
  bool is_gpu(const DeviceOptions& options) { return device(options).info().kind == "gpu"; }
  /// Closes the CPU devices, so that their checkers forget the launches that they have seen.
  void restart_cpus() { cpus_.clear(); }

  /// Throws UnsupportedError if the device cannot run the launch.
  Outcome run(Launch launch, const DeviceOptions& options);
  std::uint64_t runs() const { return runs_; }

 private:
  DeviceOpener open_;
  std::uint64_t repeat_;
  std::uint64_t runs_ = 0;
  std::map<std::string, std::unique_ptr<Device>> cpus_;
  std::unique_ptr<Device> gpu_;
  std::string gpu_key_;
};

}  // namespace ptxstep
