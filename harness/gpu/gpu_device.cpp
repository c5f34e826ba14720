#include "harness/gpu/gpu_device.hpp"

#include "base/progress.hpp"
#include "base/text.hpp"
#include "harness/compile/compiler.hpp"
#include "harness/compile/options.hpp"
#include "harness/gpu/address_space.hpp"
#include "harness/gpu/block_guard.hpp"
#include "harness/gpu/diagnostics.hpp"
#include "harness/gpu/resident_memory.hpp"
#include "harness/launch/module_facts.hpp"
#include "harness/launch/tensor_findings.hpp"
#include "snapshot/model/cut.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {
namespace {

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
};

class GpuDevice final : public Device {
 public:
  GpuDevice(int ordinal, const DeviceOptions& options, GpuSetup setup)
      : ordinal_(ordinal),
        setup_(std::move(setup)),
        timeout_(options.timeout_seconds.value_or(default_gpu_timeout_seconds)) {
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

  void check(const Launch& launch) override { module_for(launch.code); }

  Blob assemble(const std::string& ptx, const AssemblyOptions& options) override {
    const Message reply = session().worker.call(
        {{"op", "assemble"}, {"level", options.level}, {"registers", options.max_registers}},
        bytes_of(ptx));
    if (reply.header.contains("refused")) {
      throw UnsupportedError(reason_in(reply));
    }
    return Blob::from_bytes(reply.payload);
  }

  Outcome run(const Launch& launch) override {
    const Progress progress("running on the GPU");
    if (!launch.cut) {
      return run_as_it_is(launch);
    }
    const bool needs_guard = needs_block_guard(launch);
    const CodePointer guarded = needs_guard ? code_for_kept_blocks(launch) : nullptr;
    Launch runnable = launch;
    runnable.code = guarded ? guarded : launch.code;
    Outcome outcome = run_as_it_is(runnable);
    outcome.ran_cut_blocks = needs_guard && !guarded;
    if (guarded) {
      outcome.caveats.emplace_back(
          "so that only the kept blocks ran, the driver compiled its PTX with a test of the block");
    }
    drop_ignored_writes(launch, outcome);
    return outcome;
  }

 private:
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
    for (int attempt = 1;; ++attempt) {
      try {
        Outcome outcome = run_once(launch);
        add_tensor_findings(launch, outcome);
        if (outcome.fault) {
          session_.reset();
        }
        return outcome;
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

  Outcome run_once(const Launch& launch) {
    session().memory.map_buffers(launch);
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
                            {"offsets", offsets}},
                           parameters)
                     .header;
    Outcome outcome;
    if (reply.contains("started")) {
      if (timeout_ > 0 && !worker.answers_within(timeout_)) {
        outcome.fault = hang_after(timeout_);
        return outcome;
      }
      reply = worker.receive().header;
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
    session().memory.collect(launch, outcome);
    return outcome;
  }

  int ordinal_;
  GpuSetup setup_;
  double timeout_;
  bool low_layout_ = false;
  DeviceInfo info_;
  std::optional<GpuSession> session_;
  std::map<CodePointer, CodePointer> adapted_;
  CodePool guarded_;
};

}  // namespace

std::unique_ptr<Device> open_gpu(int ordinal, const DeviceOptions& options, GpuSetup setup) {
  // Throws if there is no driver, which saves starting a worker to find that out.
  driver();
  return std::make_unique<GpuDevice>(ordinal, options, std::move(setup));
}

}  // namespace ptxstep
