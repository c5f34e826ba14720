#include "replay/cut/trial_runner.hpp"

#include "replay/launch/repeat.hpp"

namespace ptxstep {

Device& TrialRunner::device(const DeviceOptions& options) {
  const std::string key =
      fmt::format("{} {} {} {} {} {}", options.name, options.check, options.strict, options.model,
                  options.seed, options.timeout_seconds.value_or(-1));
  if (options.name == "cpu") {
    std::unique_ptr<Device>& cpu = cpus_[key];
    if (!cpu) {
      cpu = open_(options);
    }
    return *cpu;
  }
  if (!gpu_ || key != gpu_key_) {
    // Two copies of a launch's memory may not fit.
    gpu_.reset();
    gpu_ = open_(options);
    gpu_key_ = key;
  }
  return *gpu_;
}

Outcome TrialRunner::run(Launch launch, const DeviceOptions& options) {
  Device& chosen = device(options);
  std::vector<std::string> notes;
  launch.code = chosen.adapt(launch.code, notes);
  chosen.check(launch);
  ++runs_;
  return run_repeatedly(chosen, launch, repeat_).outcome;
}

}  // namespace ptxstep
