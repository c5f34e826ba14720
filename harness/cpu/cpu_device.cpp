#include "harness/cpu/cpu_device.hpp"

#include <chrono>
#include <map>

#include "base/text.hpp"
#include "harness/launch/signature.hpp"
#include "ptx/exec/executor.hpp"

namespace ptxstep {
namespace {

constexpr double default_cpu_timeout_seconds = 600;

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(const DeviceOptions& options) {
    options_.threads = options.threads;
    if (const double limit = options.timeout_seconds.value_or(default_cpu_timeout_seconds);
        limit > 0) {
      options_.timeout_seconds = limit;
    }
  }

  const DeviceInfo& info() const override { return info_; }

  std::shared_ptr<const Code> adapt(const std::shared_ptr<const Code>& code,
                                    std::vector<std::string>& /*notes*/) override {
    ModuleFacts::of(code)->module();
    return code;
  }

  void check(const Launch& launch) override { program_for(launch); }

  Outcome run(const Launch& launch) override {
    const ptx::Program& program = program_for(launch);
    std::vector<ptx::Region> regions;
    regions.reserve(launch.buffers.size());
    for (const Buffer& buffer : launch.buffers) {
      regions.push_back({buffer.name, buffer.address, buffer.contents, buffer.symbol});
    }
    ptx::GlobalMemory memory(std::move(regions));
    const Bytes parameters =
        with_layout_of(launch, ModuleFacts::of(launch.code)->kernel(launch.kernel)).parameter_bytes;
    const LaunchShape& shape = launch.shape;
    const ptx::LaunchInput input{shape.grid,    shape.block,       shape.shared_bytes,
                                 shape.cluster, shape.cooperative, parameters};

    const auto start = std::chrono::steady_clock::now();
    ptx::RunResult result = ptx::run(program, input, memory, options_);
    const std::chrono::duration<double, std::milli> elapsed =
        std::chrono::steady_clock::now() - start;

    Outcome outcome{.fault = std::move(result.fault), .printed = std::move(result.printed)};
    if (outcome.fault) {
      outcome.fault->file = without(outcome.fault->file, virtual_source_folder);
      locate_in_buffers(*outcome.fault, launch, result.access_bytes);
      return outcome;
    }
    outcome.milliseconds = elapsed.count();
    for (std::size_t i = 0; i < launch.buffers.size(); ++i) {
      outcome.set_contents(launch, i, memory.contents(i));
    }
    if (!result.approximate_instructions.empty()) {
      outcome.notes.push_back(
          fmt::format("the CPU ran {} within the ISA's error bounds, not bit for bit as a GPU does",
                      join(result.approximate_instructions, ", ")));
    }
    if (result.used_atomics) {
      outcome.notes.emplace_back("the result can depend on the order of the kernel's atomics");
    }
    return outcome;
  }

 private:
  const ptx::Program& program_for(const Launch& launch) {
    const auto facts = ModuleFacts::of(launch.code);
    return programs_.try_emplace({launch.code, launch.kernel}, facts->module(), launch.kernel)
        .first->second;
  }

  DeviceInfo info_{.kind = "cpu", .name = "ptxstep " PTXSTEP_VERSION " PTX executor"};
  ptx::RunOptions options_;
  std::map<std::pair<std::shared_ptr<const Code>, std::string>, ptx::Program> programs_;
};

}  // namespace

std::unique_ptr<Device> open_cpu(const DeviceOptions& options) {
  return std::make_unique<CpuDevice>(options);
}

}  // namespace ptxstep
