#include "harness/gpu/gpu_device.hpp"

#include "base/progress.hpp"
#include "base/text.hpp"
#include "harness/compile/compiler.hpp"
#include "harness/compile/options.hpp"
#include "harness/gpu/address_space.hpp"
#include "harness/gpu/block_guard.hpp"
#include "harness/gpu/diagnostics.hpp"
#include "harness/gpu/kernel_patcher.hpp"
#include "harness/gpu/resident_memory.hpp"
#include "harness/gpu/sanitizer.hpp"
#include "harness/launch/module_facts.hpp"
#include "harness/launch/output_ranges.hpp"
#include "harness/launch/tensor_findings.hpp"
#include "harness/machine/machine_check.hpp"
#include "harness/toolkit/installations.hpp"
#include "snapshot/model/cut.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {
namespace {

/// `shrink` drops the buffers of the textures that a launch does not read.
std::vector<Texture> textures_with_memory(const Launch& launch) {
  const AddressMap buffers(launch.buffers);
  std::vector<Texture> textures = launch.textures;
  std::erase_if(textures, [&](const Texture& each) { return !buffers.resolve(each.address); });
  return textures;
}

constexpr double default_gpu_timeout_seconds = 60;
constexpr int max_layout_attempts = 6;

using CodePointer = std::shared_ptr<const Code>;

/// A worker process, with the memory and modules that it holds.
struct GpuSession {
  GpuSession(int ordinal, bool low_layout, const GpuSetup& setup)
      : worker(ordinal, low_layout, setup.environment), memory(worker, setup.fixed_mappings) {}

  WorkerClient worker;
  ResidentMemory memory;
  std::map<CodePointer, int> modules;
  std::map<CodePointer, LoadedKernel> patched;
};

class GpuDevice final : public Device {
 public:
  GpuDevice(int ordinal, const DeviceOptions& options, GpuSetup setup)
      : ordinal_(ordinal),
        setup_(std::move(setup)),
        timeout_(options.timeout_seconds.value_or(default_gpu_timeout_seconds)),
        runs_checkers_(options.check) {
    info_ = session().worker.info();
  }

  const DeviceInfo& info() const override { return info_; }

  CodePointer adapt(const CodePointer& code, std::vector<std::string>& notes) override {
    CodePointer& adapted = adapted_[code];
    if (!adapted) {
      adapted = first_form_that_loads(code, notes);
    }
    return adapted;
  }

  void check(const Launch& launch) override {
    if (std::ranges::count(launch.buffers, MemoryKind::Heap, &Buffer::kind) != 0) {
      throw UnsupportedError(
          "it holds memory from the CPU's malloc, which a GPU cannot be given; use --device cpu");
    }
    module_for(launch.code);
  }

  Blob assemble(const std::string& ptx, const AssemblyOptions& options) override {
    const Message reply = session().worker.call(
        {{"op", "assemble"}, {"level", options.level}, {"registers", options.max_registers}},
        bytes_of(ptx));
    if (reply.header.contains("refused")) {
      throw UnsupportedError(reason_in(reply));
    }
    return Blob::from_bytes(reply.payload);
  }

  bool runs_checkers() const override { return runs_checkers_; }

  Outcome run(const Launch& launch) override {
    const Progress progress("running on the GPU");
    const bool needs_guard = launch.cut && needs_block_guard(launch);
    const CodePointer guarded = needs_guard ? code_for_kept_blocks(launch) : nullptr;
    Launch runnable = launch;
    runnable.code = guarded ? guarded : launch.code;
    Outcome outcome = run_as_it_is(runnable);
    outcome.ran_cut_blocks = needs_guard && !guarded;
    if (guarded) {
      outcome.caveats.emplace_back(
          "to run only the kept blocks, ptxstep added a test of the block index to its PTX, and "
          "the driver compiled that");
    }
    if (runs_checkers_ && !outcome.fault) {
      add_checks(runnable, outcome);
    }
    drop_ignored_writes(launch, outcome);
    return outcome;
  }

  Reruns rerun(const Launch& launch, const Outcome& first, std::uint64_t count) override {
    // Setting up costs as much as a plain run. A kernel cannot hash or restore a surface's array.
    if (count < 2 || first.fault || launch.cut || runs_checkers_ ||
        std::ranges::any_of(launch.textures, &Texture::is_surface) || !expect(launch, first)) {
      return Device::rerun(launch, first, count);
    }
    // A batch must end well within the time that one launch is allowed.
    const double budget = 1000 * (timeout_ > 0 ? timeout_ : default_gpu_timeout_seconds) / 4;
    const double fitting = budget / (first.milliseconds.value_or(0) + 1);
    Batch batch{.runs = std::min(count, static_cast<std::uint64_t>(std::clamp(fitting, 1., 1e6)))};
    Outcome last;
    try {
      last = run_once(launch, nullptr, &batch);
    } catch (const Error&) {
      session_.reset();
      throw;
    }
    if (last.fault) {
      session_.reset();
      return {.different = std::move(last)};
    }
    Reruns reruns{.same = batch.same, .milliseconds = last.milliseconds};
    if (last.changed != first.changed) {
      // A stray store outside the watched memory is seen only now, and counts as one run's.
      reruns.same = std::min(batch.same, batch.runs - 1);
      last.milliseconds.reset();
      reruns.different = std::move(last);
    } else if (batch.same != batch.runs) {
      // What differed lay just outside every buffer, so only plain runs can be compared.
      return Device::rerun(launch, first, count);
    }
    return reruns;
  }

  void explain_fault(const Launch& launch, Outcome& outcome) override {
    if (!outcome.fault || !can_be_located(*outcome.fault)) {
      return;
    }
    try {
      with_patches(launch, outcome.fault->kind,
                   [&](PatchedKernel& patched) { locate_fault(launch, patched, outcome); });
    } catch (const Error& error) {
      outcome.caveats.push_back(
          fmt::format("the instruction that faulted is not known: {}", error.what()));
    }
    use_the_users_file_names(outcome);
  }

  void with_patches(const Launch& launch, std::optional<FindingKind> fault,
                    const std::function<void(PatchedKernel&)>& work) override {
    constexpr int oldest_architecture = 70;
    if (info_.architecture < oldest_architecture) {
      throw UnsupportedError("machine code is watched only from sm_{} on", oldest_architecture);
    }
    if (patches_.size() == 0) {
      patches_ = compile_patches(info_.architecture);
    }
    if (!setup_.environment.contains(sanitizer_variable)) {
      setup_.environment[sanitizer_variable] = find_sanitizer(info_.driver_cuda);
      session_.reset();
    }
    // The worker unloads nothing, and each launch leaves it two more copies of its module.
    constexpr std::size_t max_patched_modules = 256;
    if (session_ && session_->patched.size() >= max_patched_modules) {
      session_.reset();
    }
    try {
      session();
      Patched patched(*this, machine_code_of(launch), launch.code->name, fault);
      work(patched);
    } catch (const Error&) {
      // The plain runs that follow must not depend on a library that does not work.
      setup_.environment.erase(sanitizer_variable);
      throw;
    }
  }

 private:
  /// Runs a copy of the launch's module, so that the module itself stays as it is.
  class Patched final : public PatchedKernel {
   public:
    Patched(GpuDevice& device, ptx::MachineCode code, std::string name,
            std::optional<FindingKind> fault)
        : device_(device), code_(std::move(code)), has_faulted_(fault.has_value()) {
      const Bytes cubin =
          fault == FindingKind::Trap ? code_.cubin_with_exits_for_traps() : code_.cubin();
      const Code copy{.name = std::move(name), .binary = Blob::from_bytes(cubin)};
      copies_ = {std::make_shared<const Code>(copy), std::make_shared<const Code>(copy)};
    }

    const ptx::MachineCode& code() const override { return code_; }

    LoadedKernel load(const Launch& launch, patch::PatchSet set) override {
      copy_ = copies_.at(static_cast<std::size_t>(set));
      // What earlier runs left on the device's heap would make malloc fail.
      if (code_.calls_malloc()) {
        device_.session_.reset();
      }
      return device_.in_some_layout([&] {
        GpuSession& session = device_.session();
        session.memory.map_buffers(launch);
        if (!session.patched.contains(copy_)) {
          session.patched[copy_] =
              patch_kernel(session.worker, device_.module_for(copy_), code_, device_.patches_,
                           {set, launch.shape.shared_bytes, has_faulted_});
        }
        return session.patched.at(copy_);
      });
    }

    PatchedOutcome run(const Launch& launch, const PatchArena& arena) override {
      Launch of_copy = launch;
      of_copy.code = copy_;
      return device_.in_some_layout([&] {
        send_arena(device_.session().worker, arena);
        PatchedOutcome ran;
        ran.outcome = device_.run_once(of_copy, &ran);
        if (ran.outcome.fault) {
          device_.session_.reset();
        }
        return ran;
      });
    }

    void read(std::uint64_t offset, MutableByteSpan bytes) override {
      device_.in_some_layout([&] { read_arena(device_.session().worker, offset, bytes); });
    }

   private:
    GpuDevice& device_;
    ptx::MachineCode code_;
    std::array<CodePointer, 2> copies_;  ///< One for each PatchSet.
    CodePointer copy_;                   ///< The one that was loaded last.
    bool has_faulted_;
  };

  /// Runs of one launch that the GPU compares by itself.
  struct Batch {
    std::uint64_t runs = 1;
    std::uint64_t same = 0;
  };

  /// Has the worker take its memory, which holds `first`, as the result that reruns should leave.
  /// Returns false if the GPU has no room for that.
  bool expect(const Launch& launch, const Outcome& first) {
    Json ranges = Json::array();
    for (const auto& [buffer, bytes] : output_ranges(launch, first)) {
      if (const auto address = session().memory.address_of(launch, buffer)) {
        ranges.push_back({address->value + bytes.begin, address->value + bytes.end});
      }
    }
    return in_some_layout([&] {
      const Message reply = session().worker.call({{"op", "expect"}, {"ranges", ranges}});
      return !reply.header.contains("refused");
    });
  }

  /// The cubin that this GPU runs the kernel from.
  ptx::MachineCode machine_code_of(const Launch& launch) {
    std::optional<ptx::MachineCode> code = find_machine_code(launch, info_.architecture);
    if (!code && launch.code->has_ptx()) {
      code = ptx::MachineCode::of(assemble(launch.code->ptx_text(), {}).read_all(), launch.kernel);
    }
    if (!code) {
      throw UnsupportedError("{} has no machine code of this kernel for this GPU",
                             launch.code->name);
    }
    return std::move(*code);
  }

  void add_checks(const Launch& launch, Outcome& outcome) {
    try {
      with_patches(launch, std::nullopt,
                   [&](PatchedKernel& patched) { check_machine_code(launch, patched, outcome); });
    } catch (const Error& error) {
      outcome.checks = {.problem = error.what()};
    }
    use_the_users_file_names(outcome);
  }

  /// Null if there is no PTX that this GPU takes.
  CodePointer code_for_kept_blocks(const Launch& launch) {
    try {
      const CodePointer code = guarded_.share(std::make_shared<const Code>(
          Code{.name = launch.code->name,
               .ptx = Blob::from_bytes(bytes_of(ptx_for_kept_blocks(launch)))}));
      std::vector<std::string> notes;
      return adapt(code, notes);
    } catch (const UnsupportedError&) {
      return nullptr;
    }
  }

  Outcome run_as_it_is(const Launch& launch) {
    return in_some_layout([&] {
      Outcome outcome = run_once(launch);
      add_tensor_findings(launch, outcome);
      if (outcome.fault) {
        session_.reset();
      }
      return outcome;
    });
  }

  /// Tries new workers until one has room at the launch's addresses. An error ends the worker.
  template <typename Work>
  std::invoke_result_t<Work> in_some_layout(const Work& work) {
    for (int attempt = 1;; ++attempt) {
      try {
        return work();
      } catch (const AddressTakenError& error) {
        // A new worker process gets a different address-space layout.
        session_.reset();
        low_layout_ = attempt % 2 == 1;
        if (attempt == max_layout_attempts) {
          throw SystemError("cannot put the launch's memory back where it was: {}", error.what());
        }
      } catch (const Error&) {
        session_.reset();
        throw;
      }
    }
  }

  GpuSession& session() {
    return session_ ? *session_ : session_.emplace(ordinal_, low_layout_, setup_);
  }

  /// The reply has "refused" if the driver rejects the image, or else the cubin made from PTX.
  Message load(const Blob& image, bool is_ptx) {
    return session().worker.call({{"op", "load"}, {"is_ptx", is_ptx}}, image.read_all());
  }

  static std::string reason_in(const Message& reply) {
    const std::string log = reply.header.at("log");
    return reply.header.at("reason").get<std::string>() + (log.empty() ? "" : "\n" + log);
  }

  CodePointer first_form_that_loads(const CodePointer& code, std::vector<std::string>& notes) {
    std::string problem;
    if (code->has_binary()) {
      const Message reply = load(code->binary, false);
      if (!reply.header.contains("refused")) {
        session().modules[code] = reply.header.at("module");
        return code;
      }
      problem = fmt::format("the binary of {} does not load on this sm_{} GPU: {}", code->name,
                            info_.architecture, reason_in(reply));
    }
    if (code->has_ptx()) {
      const Message reply = load(code->ptx, true);
      if (!reply.header.contains("refused")) {
        if (!problem.empty()) {
          notes.push_back(problem + "; its PTX was compiled instead");
        }
        auto compiled = std::make_shared<Code>(*code);
        compiled->binary = Blob::from_bytes(reply.payload);
        session().modules[compiled] = reply.header.at("module");
        return compiled;
      }
      const std::string log = reply.header.at("log");
      const bool too_new = reply.header.at("refused") == CUDA_ERROR_UNSUPPORTED_PTX_VERSION ||
                           contains(log, "Unsupported .version");
      problem = too_new ? describe_version_gap(*code, info_.driver_cuda, log)
                        : fmt::format("{}: {}", ptx_file_name(*code), reason_in(reply));
    }
    if (!code->source) {
      throw UnsupportedError(problem);
    }
    return rebuild_as_cubin(*code->source, problem, notes);
  }

  CodePointer rebuild_as_cubin(Source source, const std::string& problem,
                               std::vector<std::string>& notes) {
    remove_option(source.options, "gpu-architecture");
    check_options_touch_no_files(source.options);
    CodePointer rebuilt;
    try {
      rebuilt = compile_source(std::move(source), info_.architecture).code;
    } catch (const Error& error) {
      throw UnsupportedError("{}\nBuilding a cubin from its source failed too: {}", problem,
                             error.what());
    }
    const Message reply =
        load(rebuilt->has_binary() ? rebuilt->binary : rebuilt->ptx, !rebuilt->has_binary());
    if (reply.header.contains("refused")) {
      throw UnsupportedError("{}\nA build by {} for this GPU does not load either: {}", problem,
                             rebuilt->compiler, reason_in(reply));
    }
    notes.push_back(fmt::format("{}; {} built a cubin for sm_{} instead", problem,
                                rebuilt->compiler, info_.architecture));
    session().modules[rebuilt] = reply.header.at("module");
    return rebuilt;
  }

  int module_for(const CodePointer& code) {
    if (!session().modules.contains(code)) {
      const Message reply =
          load(code->has_binary() ? code->binary : code->ptx, !code->has_binary());
      if (reply.header.contains("refused")) {
        throw UnsupportedError("{}: {}", code->name, reason_in(reply));
      }
      session().modules[code] = reply.header.at("module");
    }
    return session().modules[code];
  }

  /// `patched` gets what the patches noted, and is given only if the launch's module has them.
  /// A `batch` follows `expect`, and its outcome is that of its first run to differ, if any does.
  Outcome run_once(const Launch& launch, PatchedOutcome* patched = nullptr,
                   Batch* batch = nullptr) {
    if (batch == nullptr) {
      session().memory.map_buffers(launch);
    }
    const int module = module_for(launch.code);
    WorkerClient& worker = session().worker;
    const Bytes parameters = session().memory.restore(launch, module);
    if (launch.log) {
      worker.call(
          {{"op", "open log"}, {"pointer", launch.log->pointer.value}, {"size", launch.log->size}});
    }
    Json offsets = Json::array();
    for (const Parameter& parameter : launch.parameters) {
      offsets.push_back(parameter.offset);
    }
    Json reply = worker
                     .call({{"op", "launch"},
                            {"module", module},
                            {"kernel", launch.kernel},
                            {"shape", launch.shape},
                            {"stack_bytes", launch.stack_bytes},
                            {"heap_bytes", launch.heap_bytes},
                            {"textures", textures_with_memory(launch)},
                            {"is_patched", patched != nullptr},
                            {"runs", batch != nullptr ? batch->runs : 1},
                            {"offsets", offsets}},
                           parameters)
                     .header;
    Outcome outcome;
    if (reply.contains("started")) {
      if (timeout_ > 0 && !worker.answers_within(timeout_)) {
        outcome.fault = hang_after(timeout_);
        return outcome;
      }
      const Message ended = worker.receive();
      reply = ended.header;
      if (patched != nullptr) {
        read_patch_notes(ended.payload, *patched);
      }
    }
    if (reply.contains("refused")) {
      throw InputError(
          "the GPU refused to launch {} with grid {}, block {} and {} of dynamic shared memory: {}",
          display_name(launch.kernel), to_string(launch.shape.grid), to_string(launch.shape.block),
          counted(launch.shape.shared_bytes, "byte"), reply.at("reason").get<std::string>());
    }
    outcome.printed = worker.take_output();
    if (launch.log) {
      outcome.log = Blob::from_bytes(worker.call({{"op", "read log"}}).payload);
    }
    if (reply.contains("fault")) {
      outcome.fault = reply.at("fault").get<Finding>();
      add_assert_details(*outcome.fault, worker.take_errors());
      return outcome;
    }
    outcome.milliseconds = reply.at("milliseconds");
    if (batch != nullptr) {
      batch->same = reply.at("same");
    }
    session().memory.collect(launch, outcome);
    return outcome;
  }

  int ordinal_;
  GpuSetup setup_;
  double timeout_;
  bool runs_checkers_;
  bool low_layout_ = false;
  DeviceInfo info_;
  std::optional<GpuSession> session_;
  std::map<CodePointer, CodePointer> adapted_;
  CodePool guarded_;
  Blob patches_;
};

}  // namespace

std::unique_ptr<Device> open_gpu(int ordinal, const DeviceOptions& options, GpuSetup setup) {
  // Throws if there is no driver, which saves starting a worker to find that out.
  driver();
  return std::make_unique<GpuDevice>(ordinal, options, std::move(setup));
}

}  // namespace ptxstep
