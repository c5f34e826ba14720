#include "investigate/sweep/settings.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/text.hpp"
#include "harness/compile/options.hpp"
#include "harness/launch/module_facts.hpp"
#include "harness/toolkit/installations.hpp"
#include "investigate/sweep/liberties.hpp"
#include "investigate/sweep/rebuilds.hpp"
#include "investigate/sweep/source_settings.hpp"
#include "investigate/sweep/tool_names.hpp"
#include "ptx/syntax/parser.hpp"

namespace ptxstep::sweep {
namespace {

/// Turns PTX into a cubin for this GPU.
struct Assembler {
  std::string name;
  int highest_level = 0;
  std::function<Blob(const std::string&, const AssemblyOptions&)> assemble;
};

class SettingsRun {
 public:
  SettingsRun(const Launch& launch, const SweepOptions& options, Runner& runner, Table& table)
      : launch_(launch),
        code_(*launch.code),
        options_(options),
        runner_(runner),
        table_(table),
        gpu_(runner.gpu()),
        no_gpu_(to_lower(options.device.name) == "cpu" ? "needs a GPU, and --device is cpu"
                                                       : "needs a GPU, and there is none") {}

  std::vector<std::string> run() {
    read_ptx();
    run_binary();
    run_assemblers();
    run_ptx_on_cpu();
    for (const std::string& text :
         run_source_settings(launch_, options_, ptx_architecture_, runner_, table_)) {
      note(text);
    }
    return std::move(notes_);
  }

 private:
  void note(const std::string& text) {
    if (std::ranges::count(notes_, text) == 0) {
      notes_.push_back(text);
    }
  }

  void read_ptx() {
    if (!code_.has_ptx()) {
      return;
    }
    ptx_ = code_.ptx_text();
    if (const auto header = ptx::read_header(ptx_)) {
      ptx_architecture_ = header->architecture();
      is_debug_ = header->is_debug;
    }
    try {
      PtxSurvey survey = survey_ptx(ModuleFacts::of(launch_.code)->module(), launch_.kernel);
      if (forbids_contraction(code_)) {
        ptx_ = survey.unfused;
        survey.nondeterminism.may_fuse = false;
        survey.nondeterminism.may_fuse_otherwise = false;
      }
      table_.nondeterminism = survey.nondeterminism;
      unfused_ptx_ = survey.nondeterminism.may_fuse ? std::move(survey.unfused) : "";
    } catch (const Error&) {
      // The CPU's row will report the error, and an assembler may still accept the PTX.
      table_.nondeterminism = {.may_fuse = true, .may_fuse_otherwise = true};
    }
  }

  void run_binary() {
    const Setting setting{.form = Form::Binary, .on_gpu = true};
    if (!code_.has_binary()) {
      runner_.leave_out(setting, "the snapshot has no binary", false);
    } else if (gpu_ == nullptr) {
      runner_.leave_out(setting, no_gpu_, false);
    } else {
      runner_.run(setting, [&] { return launch_; });
    }
  }

  /// Lowers .version if the assembler rejects it: older assemblers are the ones worth trying.
  Blob assemble(const Assembler& assembler, std::string ptx, int level) {
    if (auto retargeted = with_older_target(ptx, gpu_->info().architecture)) {
      ptx = std::move(*retargeted);
      note(fmt::format("the PTX is for sm_{}, and its .target was lowered for this GPU",
                       ptx_architecture_));
    }
    constexpr int usual_level = 3;
    const AssemblyOptions options{level,
                                  level < usual_level ? registers_that_fit(launch_.shape) : 0};
    try {
      return assembler.assemble(ptx, options);
    } catch (const UnsupportedError& error) {
      const auto older = with_accepted_version(ptx, error.what());
      if (!older) {
        throw;
      }
      note(fmt::format("the PTX's .version was lowered for {}, which is older", assembler.name));
      return assembler.assemble(*older, options);
    }
  }

  void run_levels(const Assembler& assembler, Arithmetic arithmetic, bool was_named) {
    const std::string& ptx = arithmetic == Arithmetic::Unfused ? unfused_ptx_ : ptx_;
    for (int level = 0; level <= assembler.highest_level; ++level) {
      const Setting setting{.on_gpu = true,
                            .tool = assembler.name,
                            .variant = fmt::format("-O{}", level),
                            .level = level,
                            .arithmetic = arithmetic};
      if (!code_.has_ptx()) {
        runner_.leave_out(setting, no_ptx, true);
      } else if (gpu_ == nullptr) {
        runner_.leave_out(setting, no_gpu_, was_named);
      } else if (is_debug_ && level > 0) {
        runner_.leave_out(setting, "PTX built with -G cannot be optimised", false);
      } else {
        runner_.run(setting,
                    [&] { return with_ptx(launch_, ptx, assemble(assembler, ptx, level)); });
      }
    }
  }

  void run_assembler(const Assembler& assembler, bool was_named) {
    run_levels(assembler, Arithmetic::AsRecorded, was_named);
    const bool any_ran = table_.first([&](const Setting& setting) {
      return setting.tool == assembler.name;
    }) != nullptr;
    if (any_ran && !unfused_ptx_.empty()) {
      run_levels(assembler, Arithmetic::Unfused, was_named);
    }
  }

  void run_assemblers() {
    const std::string jit =
        gpu_ == nullptr
            ? "the driver's JIT"
            : fmt::format("the driver's JIT {}", cuda_version_text(gpu_->info().driver_cuda));
    run_assembler({jit, 4,
                   [&](const std::string& ptx, const AssemblyOptions& how) {
                     return gpu_->assemble(ptx, how);
                   }},
                  false);
    for (const Ptxas& ptxas : options_.assemblers) {
      const std::string name = tool_names_.add(
          ptxas.version().empty() ? ptxas.path().string() : "ptxas " + ptxas.version(),
          ptxas.path());
      if (!name.empty()) {
        run_assembler({name, 3,
                       [&](const std::string& ptx, const AssemblyOptions& how) {
                         return ptxas.assemble(ptx, gpu_->info().architecture, how);
                       }},
                      true);
      }
    }
  }

  void run_ptx_on_cpu() {
    if (!code_.has_ptx()) {
      runner_.leave_out({}, no_ptx, true);
      table_.why_unchecked = no_ptx;
      return;
    }
    const std::size_t row = table_.rows.size();
    runner_.run({.compiler = code_.compiler, .is_debug = is_debug_}, [&] { return launch_; });
    if (!table_.rows.back().result) {
      table_.why_unchecked = table_.rows.back().reason;
      return;
    }
    // A kernel with no atomics and no race gives one result in every order.
    if (table_.nondeterminism.depends_on_atomics) {
      for (const int seed : {1, 2}) {
        runner_.run({.variant = fmt::format("--seed {}", seed), .is_shuffled = true},
                    [&] { return launch_; });
      }
    }
    if (!unfused_ptx_.empty()) {
      runner_.run({.arithmetic = Arithmetic::Unfused},
                  [&] { return with_ptx(launch_, unfused_ptx_); });
    }
    for (const std::string& caveat : runner_.check(row)) {
      note("the checkers: " + caveat);
    }
  }

  static constexpr const char* no_ptx = "the snapshot has no PTX for this kernel";

  const Launch& launch_;
  const Code& code_;
  const SweepOptions& options_;
  Runner& runner_;
  Table& table_;
  Device* gpu_;
  std::string no_gpu_;
  std::string ptx_;
  std::string unfused_ptx_;  ///< Empty if nothing can be fused.
  int ptx_architecture_ = 0;
  bool is_debug_ = false;
  ToolNames tool_names_;
  std::vector<std::string> notes_;
};

}  // namespace

std::vector<std::string> run_settings(const Launch& launch, const SweepOptions& options,
                                      Runner& runner, Table& table) {
  return SettingsRun(launch, options, runner, table).run();
}

}  // namespace ptxstep::sweep
