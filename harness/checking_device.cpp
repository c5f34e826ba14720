#include "harness/checking_device.hpp"

#include "harness/cpu/cpu_device.hpp"
#include "harness/gpu/driver.hpp"
#include "harness/gpu/gpu_device.hpp"

namespace ptxstep {
namespace {

class CheckingDevice final : public Device {
 public:
  explicit CheckingDevice(DeviceOptions options) : options_(std::move(options)) {}

  const DeviceInfo& info() const override { return last_->info(); }

  std::shared_ptr<const Code> adapt(const std::shared_ptr<const Code>& code,
                                    std::vector<std::string>& notes) override {
    return device_for(*code).adapt(code, notes);
  }
  void check(const Launch& launch) override { device_for(*launch.code).check(launch); }
  bool runs_checkers() const override { return true; }
  void look_ahead(const Launch& launch) override { cpu_->look_ahead(launch); }
  Outcome run(const Launch& launch) override { return device_for(*launch.code).run(launch); }
  void explain_fault(const Launch& launch, Outcome& outcome) override {
    device_for(*launch.code).explain_fault(launch, outcome);
  }
  void with_patches(const Launch& launch, std::optional<FindingKind> fault,
                    const std::function<void(PatchedKernel&)>& work) override {
    device_for(*launch.code).with_patches(launch, fault, work);
  }

 private:
  /// With no GPU, the CPU says why it cannot run the code.
  Device& device_for(const Code& code) {
    if (!code.has_ptx() && !std::exchange(has_looked_for_gpu_, true)) {
      try {
        gpu_ = open_gpu(0, options_);
      } catch (const NoGpuError&) {
        gpu_.reset();
      }
    }
    last_ = code.has_ptx() || !gpu_ ? cpu_.get() : gpu_.get();
    return *last_;
  }

  DeviceOptions options_;
  std::unique_ptr<Device> cpu_ = open_cpu(options_);
  std::unique_ptr<Device> gpu_;
  bool has_looked_for_gpu_ = false;
  Device* last_ = cpu_.get();
};

}  // namespace

std::unique_ptr<Device> open_checking_device(const DeviceOptions& options) {
  return std::make_unique<CheckingDevice>(options);
}

}  // namespace ptxstep
