#include "investigate/sweep/source_settings.hpp"

#include <algorithm>
#include <deque>
#include <utility>

#include "base/text.hpp"
#include "harness/compile/options.hpp"
#include "harness/toolkit/installations.hpp"
#include "investigate/sweep/rebuilds.hpp"
#include "investigate/sweep/tool_names.hpp"

namespace ptxstep::sweep {
namespace {

bool tests_its_compiler(const Source& source) {
  const auto tests_it = [](const SourceFile& file) {
    return contains(file.text, "__CUDACC_VER") || contains(file.text, "__CUDACC_DEBUG__");
  };
  return tests_it(source.main) || std::ranges::any_of(source.headers, tests_it);
}

class SourceSettings {
 public:
  SourceSettings(const Launch& launch, const SweepOptions& options, int ptx_architecture,
                 Runner& runner, Table& table)
      : launch_(launch),
        options_(options),
        runner_(runner),
        table_(table),
        on_gpu_(runner.gpu() != nullptr),
        ptx_architecture_(ptx_architecture),
        architecture_(on_gpu_ ? runner.gpu()->info().architecture : ptx_architecture) {}

  std::vector<std::string> run() {
    if (!launch_.code->source) {
      runner_.leave_out(any_rebuild(), "the snapshot has no source", !options_.compilers.empty());
      return {};
    }
    list_compilers();
    if (builds_.empty()) {
      return {};
    }
    const Rebuild plain = builds_.front();
    table_.own_compiler = plain.setting.tool;
    table_.source_tests_compiler = tests_its_compiler(*launch_.code->source);
    builds_.insert(builds_.begin() + 1,
                   with_other_debugging(plain, registers_that_fit(launch_.shape)));
    run_own_compiler(plain);
    for (std::size_t i = 1; i < builds_.size(); ++i) {
      compare_compilers(plain, builds_[i]);
    }
    check_every_build();
    // Other NVRTC versions help to tell a compiler bug from a bug in the source.
    if (table_.undefined_behaviour.empty() ? does_ptx_differ_
                                           : has_clean_build() || !has_checked_debug_build()) {
      try_other_compilers(plain);
      check_every_build();
    }
    if (!table_.undefined_behaviour.empty() && has_clean_build() && allows_contraction(plain)) {
      check_rebuild(without_contraction(plain));
    }
    return std::move(notes_);
  }

 private:
  Setting any_rebuild() const {
    return {.form = Form::Source,
            .on_gpu = on_gpu_,
            .tool = "NVRTC",
            .variant = "fmad, ftz, fast math, -G"};
  }

  /// Runs the rebuild unless it has run already, and returns the index of its row.
  std::size_t run_rebuild(const Rebuild& rebuild, bool on_gpu) {
    Setting setting = rebuild.setting;
    setting.on_gpu = on_gpu;
    const auto is_same = [&](const Row& row) { return row.setting.name() == setting.name(); };
    const auto row =
        static_cast<std::size_t>(std::ranges::find_if(table_.rows, is_same) - table_.rows.begin());
    if (row == table_.rows.size()) {
      runner_.run(setting, [&] { return apply_rebuild(rebuild, launch_, architecture_); });
      table_.rows.back().has_failed = table_.rows.back().has_failed && !rebuild.is_optional;
    }
    return row;
  }

  std::optional<std::size_t> result_of(const Rebuild& rebuild, bool on_gpu) {
    const std::size_t row = run_rebuild(rebuild, on_gpu);
    return table_.rows[row].result;
  }

  /// Unwritten data or an overrun may show in one compiler's PTX and not in another's.
  void check_rebuild(const Rebuild& rebuild) {
    const std::size_t row = run_rebuild(rebuild, on_gpu_);
    if (!table_.rows[row].result || !table_.why_unchecked.empty()) {
      return;
    }
    for (const std::string& caveat : runner_.check(row)) {
      notes_.push_back("the checkers: " + caveat);
    }
  }

  /// A finding is the kernel's own only if every build has it.
  void check_every_build() {
    for (std::size_t i = 0; i < builds_.size() && !table_.undefined_behaviour.empty(); ++i) {
      check_rebuild(builds_[i]);
    }
  }

  bool has_clean_build() const {
    return std::ranges::any_of(table_.checked, [](const CheckedBuild& build) {
      return build.undefined_behaviour.empty() && build.has_ended;
    });
  }

  bool has_checked_debug_build() const {
    return std::ranges::any_of(table_.checked, [&](const CheckedBuild& build) {
      return table_.rows[build.row].setting.is_debug;
    });
  }

  /// Whether comparing more results could no longer change the verdict.
  bool is_settled() const {
    return !table_.undefined_behaviour.empty() ||
           std::ranges::any_of(table_.rows,
                               [](const Row& row) { return row.other_result.has_value(); });
  }

  void run_own_compiler(const Rebuild& plain) {
    const std::optional<std::size_t> result = result_of(plain, on_gpu_);
    const bool is_new = std::ranges::count(table_.rows, result, &Row::result) == 1;
    for (const Rebuild& rebuild : with_other_arithmetic(plain)) {
      run_rebuild(rebuild, on_gpu_);
    }
    if (result && is_new && !is_settled()) {
      run_rebuild(plain, false);
      check_rebuild(plain);
      does_ptx_differ_ = true;
    }
  }

  /// Runs another compiler, and adds the rows that tell why its result differs.
  void compare_compilers(const Rebuild& plain, const Rebuild& other) {
    const std::optional<std::size_t> result = result_of(plain, on_gpu_);
    const std::optional<std::size_t> other_result = result_of(other, on_gpu_);
    if (!result || !other_result || other_result == result || is_settled()) {
      return;
    }
    const bool fuses = allows_contraction(plain);
    const Rebuild ours = fuses ? without_contraction(plain) : plain;
    const Rebuild theirs = fuses ? without_contraction(other) : other;
    const std::optional<std::size_t> our_result = result_of(ours, on_gpu_);
    if (our_result != result_of(theirs, on_gpu_)) {
      run_rebuild(ours, false);
      run_rebuild(theirs, false);
      check_rebuild(other);
      does_ptx_differ_ = true;
    }
  }

  /// Returns false if the compiler is listed already.
  bool add_compiler(const Nvrtc& compiler) {
    Rebuild rebuild = plain_rebuild(
        launch_.code->source.value(), compiler,
        tool_names_.add("NVRTC " + cuda_version_text(compiler.version()), compiler.path()));
    if (rebuild.setting.tool.empty()) {
      return false;
    }
    if (architecture_ != ptx_architecture_) {
      remove_option(rebuild.options, "gpu-architecture");
      notes_.push_back(
          fmt::format("the source was rebuilt for sm_{}, and the captured PTX is for sm_{}",
                      architecture_, ptx_architecture_));
    }
    builds_.push_back(std::move(rebuild));
    return true;
  }

  /// Lists this machine's NVRTC first, and then the compilers that the user named.
  void list_compilers() {
    try {
      add_compiler(Nvrtc::get());
    } catch (const SystemError& error) {
      runner_.leave_out(any_rebuild(), error.what(), options_.compilers.empty());
    }
    for (const Nvrtc& compiler : options_.compilers) {
      add_compiler(compiler);
    }
  }

  /// Compares by file size, since environments often hold copies of one library.
  bool is_listed(const fs::path& library) const {
    return std::ranges::any_of(builds_, [&](const Rebuild& build) {
      std::error_code unreadable;
      return fs::file_size(build.compiler->path(), unreadable) ==
             fs::file_size(library, unreadable);
    });
  }

  void try_other_compilers(const Rebuild& plain) {
    for (const fs::path& library : find_cuda_libraries("nvrtc")) {
      try {
        if (is_listed(library) || !add_compiler(found_.emplace_back(Nvrtc::at(library)))) {
          continue;
        }
      } catch (const InputError& error) {
        notes_.emplace_back(error.what());
        continue;
      }
      builds_.back().is_optional = true;
      compare_compilers(plain, builds_.back());
    }
  }

  const Launch& launch_;
  const SweepOptions& options_;
  Runner& runner_;
  Table& table_;
  bool on_gpu_;
  int ptx_architecture_;
  int architecture_;
  std::vector<Rebuild> builds_;  ///< One for each compiler, and one with -G toggled.
  std::deque<Nvrtc> found_;
  bool does_ptx_differ_ = false;
  ToolNames tool_names_;
  std::vector<std::string> notes_;
};

}  // namespace

std::vector<std::string> run_source_settings(const Launch& launch, const SweepOptions& options,
                                             int ptx_architecture, Runner& runner, Table& table) {
  return SourceSettings(launch, options, ptx_architecture, runner, table).run();
}

}  // namespace ptxstep::sweep
