#include "harness/cpu/cpu_device.hpp"

#include <chrono>
#include <map>
#include <tuple>

#include "base/text.hpp"
#include "harness/compile/compiler.hpp"
#include "harness/cpu/executor_input.hpp"
#include "harness/cpu/launch_checker.hpp"
#include "harness/launch/signature.hpp"
#include "harness/launch/tensor_findings.hpp"
#include "ptx/container/elf.hpp"
#include "ptx/container/image.hpp"
#include "ptx/exec/program/lowered_kernel.hpp"
#include "snapshot/model/cut.hpp"

namespace ptxstep {
namespace {

constexpr double default_cpu_timeout_seconds = 600;

ptx::MappedRegion& place_log(const LaunchLog& log, ptx::GlobalMemory& memory) {
  ptx::MappedRegion& region = memory.place("(log)", Blob(log.size));
  const std::uint64_t address = region.address();
  ptx::MappedRegion& holder = *memory.find(log.pointer.value);
  std::ranges::copy(
      std::as_bytes(std::span(&address, 1)),
      holder.bytes(log.pointer.value - holder.address(), sizeof(address), true).begin());
  return region;
}

/// Refuses PTX that a GPU of that architecture, unless it is 0, could not load.
void check_target(const ptx::Module& module, const Code& code, int architecture) {
  const int target = module.architecture();
  bool fits =
      target <= (code.source ? std::max(architecture, oldest_compiled_architecture) : architecture);
  if (module.target.ends_with('a')) {
    fits = target == architecture;
  } else if (module.target.ends_with('f')) {
    fits = fits && target / 10 == architecture / 10;
  }
  if (!fits && architecture != 0) {
    throw InputError("{}: its PTX is for {}, which sm_{} cannot run", code.name, module.target,
                     architecture);
  }
}

/// Only machine code says how many registers a thread has. Returns 0 if there is none for the GPU.
std::uint32_t registers_of(const Launch& launch, int architecture) {
  for (const Bytes& cubin : ptx::cubins_in(launch.code->binary.read_all(), architecture)) {
    for (const ptx::KernelInfo& kernel : ptx::describe_image(cubin, architecture).kernels) {
      if (kernel.name == launch.kernel && ptx::elf_architecture(cubin) == architecture) {
        return kernel.registers;
      }
    }
  }
  return 0;
}

/// A multiprocessor has four register files, and each holds a quarter of a block's warps.
std::uint64_t max_registers_for(const Dim3& block) {
  constexpr std::uint64_t for_each_lane = 512;
  return align_down(for_each_lane / divide_up(block.volume(), 4ULL * ptx::warp_size), 8);
}

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(const DeviceOptions& options) {
    options_.threads = options.threads;
    options_.seed = options.seed;
    options_.blocks = options.blocks;
    if (options.check) {
      checker_.emplace(options.strict);
    }
    info_.architecture = options.model;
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

  void check(const Launch& launch) override {
    check_target(ModuleFacts::of(launch.code)->module(), *launch.code, info_.architecture);
    check_registers(launch, program_for(on_chosen_model(launch)));
  }

  bool runs_checkers() const override { return checker_.has_value(); }
  void look_ahead(const Launch& launch) override {
    if (checker_) {
      checker_->look_ahead(launch);
    }
  }

  Outcome run(const Launch& given) override {
    const Launch launch = on_chosen_model(given);
    const ptx::Program& program = program_for(launch);
    const Launch laid_out =
        with_layout_of(launch, ModuleFacts::of(launch.code)->kernel(launch.kernel));
    const ptx::LaunchInput input = cpu_input_of(laid_out);
    const ptx::RunOptions options = options_for(launch);
    Outcome outcome;
    const auto start = std::chrono::steady_clock::now();
    const ptx::CheckResult ran = checker_ ? checker_->run(program, launch, input, options, outcome)
                                          : run_unchecked(program, launch, input, options, outcome);
    const std::chrono::duration<double, std::milli> elapsed =
        std::chrono::steady_clock::now() - start;
    outcome.printed = ran.run.printed;
    outcome.thread_instructions = ran.run.thread_instructions;
    outcome.approximate_instructions = ran.run.approximate_instructions;
    outcome.depends_on_atomics = ran.run.used_atomics;
    use_the_users_file_names(outcome);
    if (!options_.blocks.empty()) {
      outcome.extent = program.lowered().blocks_communicate()
                           ? Outcome::Extent::SomeBlocksThatCommunicate
                           : Outcome::Extent::SomeBlocks;
      outcome.caveats.emplace_back("only the chosen blocks ran, so the others were not checked");
    }
    if (!outcome.fault) {
      outcome.milliseconds = elapsed.count();
      const std::vector<Blob> contents = buffer_contents_in(*ran.memory, launch);
      for (std::size_t i = 0; i < launch.buffers.size(); ++i) {
        outcome.set_contents(launch, i, contents[i]);
      }
      outcome.heap = heap_buffers_in(*ran.memory);
      note_what_may_differ(ran.run, program.lowered(), launch.recorded_architecture, outcome);
    }
    add_tensor_findings(launch, outcome);
    drop_ignored_writes(launch, outcome);
    return outcome;
  }

 private:
  /// A -G build takes more registers, but is often made only to be looked into.
  void check_registers(const Launch& launch, const ptx::Program& program) {
    constexpr std::uint64_t max_of_any_kernel = 255;
    const Dim3& block = launch.shape.block;
    if (!launch.code->source || !launch.code->has_binary() || block.volume() == 0 ||
        block.volume() > 1024 || max_registers_for(block) >= max_of_any_kernel ||
        ModuleFacts::of(launch.code)->module().is_debug) {
      return;
    }
    const int architecture = program.lowered().model->architecture;
    const auto [entry, is_new] = registers_.try_emplace(&program);
    if (is_new) {
      entry->second = registers_of(launch, architecture);
    }
    if (entry->second > max_registers_for(block)) {
      throw InputError(
          "{} uses {} registers for each thread, but on sm_{} a block of {} threads can have at "
          "most {}; use a smaller block, or __launch_bounds__",
          display_name(launch.kernel), entry->second, architecture, block.volume(),
          max_registers_for(block));
    }
  }

  Launch on_chosen_model(Launch launch) const {
    if (info_.architecture != 0 && info_.architecture != launch.recorded_architecture) {
      launch.recorded_architecture = info_.architecture;
      launch.recorded_multiprocessors = 0;
    }
    return launch;
  }

  ptx::RunOptions options_for(const Launch& launch) const {
    ptx::RunOptions options = options_;
    if (options.blocks.empty()) {
      options.blocks = kept_blocks(launch);
    } else if (launch.cut && !launch.cut->blocks.is_empty()) {
      std::erase_if(options.blocks, [&](const Dim3& block) {
        return !launch.cut->blocks.contains(block_number(block, launch.shape.grid));
      });
      if (options.blocks.empty()) {
        throw UnsupportedError("shrink cut the chosen blocks, and kept only {}",
                               describe_kept_blocks(launch));
      }
    }
    return options;
  }

  static ptx::CheckResult run_unchecked(const ptx::Program& program, const Launch& launch,
                                        const ptx::LaunchInput& input,
                                        const ptx::RunOptions& options, Outcome& outcome) {
    ptx::CheckResult result{.memory = std::make_unique<ptx::GlobalMemory>(cpu_regions_of(launch))};
    const ptx::MappedRegion* log = launch.log ? &place_log(*launch.log, *result.memory) : nullptr;
    result.run = ptx::run(program, input, *result.memory, options);
    outcome.log = log != nullptr ? log->contents() : Blob();
    outcome.fault = result.run.fault;
    if (outcome.fault) {
      locate_in_buffers(*outcome.fault, launch, result.run.access_bytes);
    }
    return result;
  }

  static void note_what_may_differ(const ptx::RunResult& result, const ptx::LoweredKernel& kernel,
                                   int recorded_architecture, Outcome& outcome) {
    std::map<ptx::Evidence, std::vector<std::string>> by_evidence;
    for (const std::string& name : result.approximate_instructions) {
      const auto found = kernel.unmeasured.find(name);
      by_evidence[found != kernel.unmeasured.end() ? found->second : ptx::Evidence::Hardware]
          .push_back(name);
    }
    const int architecture =
        recorded_architecture != 0 ? recorded_architecture : kernel.model->architecture;
    for (const auto& [evidence, names] : by_evidence) {
      if (evidence == ptx::Evidence::Hardware && ptx::is_measured_architecture(architecture)) {
        outcome.notes.push_back(
            fmt::format("the CPU ran {} within the ISA's bounds, and a GPU's bits may differ",
                        join(names, ", ")));
        continue;
      }
      constexpr std::array<std::string_view, 3> manners{
          "as an H100 does, which is only within the ISA's bounds",
          "by a model that matches published results from such a GPU",
          "by the ISA alone, and a GPU's last bits may differ"};
      const std::string cause = ptx::is_measured_architecture(architecture)
                                    ? ""
                                    : fmt::format("sm_{} was not measured, so ", architecture);
      outcome.caveats.push_back(fmt::format("{}the CPU ran {} {}", cause, join(names, ", "),
                                            manners.at(static_cast<std::size_t>(evidence))));
      outcome.notes.push_back(outcome.caveats.back());
    }
    if (result.used_atomics) {
      outcome.notes.emplace_back("the result can depend on the order of the kernel's atomics");
    }
  }

  const ptx::Program& program_for(const Launch& launch) {
    const auto facts = ModuleFacts::of(launch.code);
    return programs_
        .try_emplace({launch.code, launch.kernel, launch.recorded_architecture}, facts->module(),
                     launch.kernel, cpu_lowering_of(launch, runs_checkers()))
        .first->second;
  }

  DeviceInfo info_{.kind = "cpu", .name = "ptxstep " PTXSTEP_VERSION " PTX executor"};
  ptx::RunOptions options_;
  std::optional<LaunchChecker> checker_;
  std::map<std::tuple<std::shared_ptr<const Code>, std::string, int>, ptx::Program> programs_;
  std::map<const ptx::Program*, std::uint32_t> registers_;
};

}  // namespace

std::unique_ptr<Device> open_cpu(const DeviceOptions& options) {
  return std::make_unique<CpuDevice>(options);
}

}  // namespace ptxstep
