#include "replay/sweep/settings.hpp"

#include <algorithm>
#include <functional>
#include <memory>
#include <set>
#include <utility>

#include "base/text.hpp"
#include "harness/compile/options.hpp"
#include "harness/launch/module_facts.hpp"
#include "harness/toolkit/installations.hpp"
#include "ptx/syntax/parser.hpp"
#include "replay/sweep/liberties.hpp"
#include "replay/sweep/rebuilds.hpp"

namespace ptxstep::sweep {
namespace {

/// Turns PTX into a cubin for this GPU.
struct Assembler {
  std::string name;
  int highest_level = 0;
  std::function<Blob(const std::string&, const AssemblyOptions&)> assemble;
};

/// Unoptimised code takes many registers, and a large block could not be launched with them.
unsigned registers_that_fit(const LaunchShape& shape) {
  constexpr std::uint64_t in_a_quarter = 512;  // For each lane of a multiprocessor's four parts.
  const std::uint64_t warps_in_each = (shape.block.volume() + 127) / 128;
  return warps_in_each <= 2 ? 0 : static_cast<unsigned>(in_a_quarter / warps_in_each / 8 * 8);
}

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
    run_source();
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
        survey.liberties.may_fuse = false;
        survey.liberties.may_fuse_otherwise = false;
      }
      table_.liberties = survey.liberties;
      unfused_ptx_ = survey.liberties.may_fuse ? std::move(survey.unfused) : "";
    } catch (const Error&) {
      // The CPU's row will say why, and an assembler may still take it.
      table_.liberties = {.may_fuse = true, .may_fuse_otherwise = true};
    }
  }

  Launch with_code(const std::string& ptx, Blob binary = {}) const {
    Launch launch = launch_;
    launch.code = std::make_shared<const Code>(Code{
        .name = code_.name, .binary = std::move(binary), .ptx = Blob::from_bytes(bytes_of(ptx))});
    return launch;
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

  /// An older assembler refuses newer PTX for its version alone, and that is the one worth trying.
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
        runner_.run(setting, [&] { return with_code(ptx, assemble(assembler, ptx, level)); });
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

  /// Two tools of one version are told apart by where they are.
  std::string unique_name(std::string name, const fs::path& path) {
    if (!tool_names_.insert(name).second) {
      name += " at " + path.string();
      return tool_names_.insert(name).second ? name : "";
    }
    return name;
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
      const std::string name =
          unique_name(ptxas.version().empty() ? ptxas.path().string() : "ptxas " + ptxas.version(),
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

  void check(const Launch& launch) {
    for (const std::string& caveat : runner_.check(launch)) {
      note("the checkers: " + caveat);
    }
  }

  void run_ptx_on_cpu() {
    if (!code_.has_ptx()) {
      runner_.leave_out({}, no_ptx, true);
      table_.why_unchecked = no_ptx;
      return;
    }
    runner_.run({}, [&] { return launch_; });
    if (!table_.rows.back().result) {
      table_.why_unchecked = table_.rows.back().reason;
      return;
    }
    // A kernel with no atomics and no race gives one result in every order.
    if (table_.liberties.depends_on_atomics) {
      for (const int seed : {1, 2}) {
        runner_.run({.variant = fmt::format("--seed {}", seed), .is_shuffled = true},
                    [&] { return launch_; });
      }
    }
    if (!unfused_ptx_.empty()) {
      runner_.run({.arithmetic = Arithmetic::Unfused}, [&] { return with_code(unfused_ptx_); });
    }
    check(launch_);
  }

  Launch build(const Rebuild& rebuild) const {
    return apply_rebuild(rebuild, launch_,
                         gpu_ != nullptr ? gpu_->info().architecture : ptx_architecture_);
  }

  std::optional<std::size_t> run_rebuild(const Rebuild& rebuild, bool on_gpu) {
    Setting setting = rebuild.setting;
    setting.on_gpu = on_gpu;
    const auto is_same = [&](const Row& row) { return row.setting.name() == setting.name(); };
    if (const auto done = std::ranges::find_if(table_.rows, is_same); done != table_.rows.end()) {
      return done->result;
    }
    runner_.run(setting, [&] { return build(rebuild); });
    return table_.rows.back().result;
  }

  /// Unwritten data or an overrun may show in one compiler's PTX and not in another's.
  void check_rebuild(const Rebuild& rebuild) {
    if (table_.misdeeds.empty() && table_.why_unchecked.empty()) {
      check(build(rebuild));
      for (Finding& finding : table_.misdeeds) {
        finding.message += fmt::format("; as {} builds it", rebuild.setting.tool);
      }
    }
  }

  /// Adds the rows that tell why two compilers differ.
  void follow_up(const Rebuild& plain, const Rebuild& other) {
    const bool fuses = allows_contraction(plain);
    const Rebuild ours = fuses ? without_contraction(plain) : plain;
    const Rebuild theirs = fuses ? without_contraction(other) : other;
    if (run_rebuild(ours, gpu_ != nullptr) != run_rebuild(theirs, gpu_ != nullptr)) {
      run_rebuild(ours, false);
      run_rebuild(theirs, false);
      check_rebuild(other);
    }
  }

  Rebuild rebuild_by(const Nvrtc& compiler) {
    Rebuild rebuild = plain_rebuild(
        code_.source.value(), compiler,
        unique_name("NVRTC " + cuda_version_text(compiler.version()), compiler.path()));
    if (gpu_ != nullptr && gpu_->info().architecture != ptx_architecture_) {
      remove_option(rebuild.options, "gpu-architecture");
      note(fmt::format("the source was rebuilt for sm_{}, and the captured PTX is for sm_{}",
                       gpu_->info().architecture, ptx_architecture_));
    }
    return rebuild;
  }

  /// Those to compare, this machine's own first.
  std::vector<Rebuild> compilers() {
    std::vector<Rebuild> found;
    try {
      found.push_back(rebuild_by(Nvrtc::get()));
    } catch (const SystemError& error) {
      runner_.leave_out(any_rebuild("NVRTC"), error.what(), options_.compilers.empty());
    }
    for (const Nvrtc& compiler : options_.compilers) {
      if (Rebuild rebuild = rebuild_by(compiler); !rebuild.setting.tool.empty()) {
        found.push_back(std::move(rebuild));
      }
    }
    return found;
  }

  Setting any_rebuild(std::string tool) const {
    return {.form = Form::Source,
            .on_gpu = gpu_ != nullptr,
            .tool = std::move(tool),
            .variant = "fmad, ftz, fast math, -G"};
  }

  void run_source() {
    if (!code_.source) {
      runner_.leave_out(any_rebuild("NVRTC"), "the snapshot has no source",
                        !options_.compilers.empty());
      return;
    }
    std::vector<Rebuild> others = compilers();
    if (others.empty()) {
      return;
    }
    const Rebuild plain = others.front();
    table_.own_compiler = plain.setting.tool;
    others.front() = with_other_debugging(plain, registers_that_fit(launch_.shape));
    const bool on_gpu = gpu_ != nullptr;
    const std::optional<std::size_t> result = run_rebuild(plain, on_gpu);
    const bool is_new = std::ranges::count(table_.rows, result, &Row::result) == 1;
    for (const Rebuild& rebuild : with_other_arithmetic(plain)) {
      run_rebuild(rebuild, on_gpu);
    }
    if (result && is_new && !is_settled()) {
      run_rebuild(plain, false);
      check_rebuild(plain);
    }
    for (const Rebuild& other : others) {
      const std::optional<std::size_t> theirs = run_rebuild(other, on_gpu);
      if (result && theirs && theirs != result && !is_settled()) {
        follow_up(plain, other);
      }
    }
  }

  /// Whether no more rows could change the verdict.
  bool is_settled() const {
    return !table_.misdeeds.empty() || std::ranges::any_of(table_.rows, [](const Row& row) {
      return row.other_result.has_value();
    });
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
  std::set<std::string> tool_names_;
  std::vector<std::string> notes_;
};

}  // namespace

std::vector<std::string> run_settings(const Launch& launch, const SweepOptions& options,
                                      Runner& runner, Table& table) {
  return SettingsRun(launch, options, runner, table).run();
}

}  // namespace ptxstep::sweep
