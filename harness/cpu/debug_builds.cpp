#include "harness/cpu/debug_builds.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "check/core/extents.hpp"
#include "check/rules/source_words.hpp"
#include "harness/compile/compiler.hpp"
#include "harness/compile/options.hpp"
#include "harness/compile/source_text.hpp"
#include "harness/cpu/executor_input.hpp"
#include "harness/launch/module_facts.hpp"
#include "ptx/exec/program/lowered_kernel.hpp"

namespace ptxstep {
namespace {

/// A -G build runs many times as long, so it gets about this much of the first run's work.
constexpr std::uint64_t max_thread_instructions = 16 * mib;
constexpr double max_debug_seconds = 20;
constexpr std::string_view debug_checks =
    "arrays inside structs and stack frames, and signed overflow,";

/// The names of the shared variables that the kernel's functions declare.
std::set<std::string> functions_shared_variables(const ptx::LoweredKernel& kernel) {
  std::set<std::string> names;
  for (const ptx::InstructionUses& uses : kernel.uses) {
    if (uses.variable && uses.variable->space == ptx::Space::Shared &&
        uses.variable->name.starts_with("_ZZ")) {
      names.insert(ptx::plain_variable_name(uses.variable->name));
    }
  }
  return names;
}

/// NVRTC describes no shared variable that a function declares, but it does describe a pointer to
/// one that is used. This adds such a pointer after each declaration, on the same line.
void add_type_markers(std::string& text, const std::set<std::string>& names) {
  const std::string code = blank_comments(text);
  for (std::size_t at = code.rfind("__shared__"); at != std::string::npos;
       at = at == 0 ? std::string::npos : code.rfind("__shared__", at - 1)) {
    const std::size_t end = code.find_first_of(";\\#", at);
    const std::size_t line = code.rfind('\n', at) + 1;
    const std::string_view declaration = std::string_view(code).substr(line, end - line);
    if (end == std::string::npos || code[end] != ';' || contains(declaration, "#")) {
      continue;
    }
    const ptx::SourceWords words(declaration.substr(at - line));
    for (const std::string& name : names) {
      if (words.has(name)) {
        text.insert(end + 1,
                    fmt::format(R"({{auto* {0}{1} = &{1}; asm volatile("" :: "l"({0}{1}));}})",
                                ptx::type_marker_prefix, name));
      }
    }
  }
}

std::shared_ptr<const Code> debug_build_of(const Code& code, const ptx::Header& header,
                                           const std::set<std::string>& shared_variables) {
  Source source = code.source.value();
  add_type_markers(source.main.text, shared_variables);
  for (SourceFile& file : source.headers) {
    add_type_markers(file.text, shared_variables);
  }
  check_options_touch_no_files(source.options);
  // A virtual architecture spares the assembler's time.
  const std::string target = header.target.substr(header.target.find('_'));
  remove_option(source.options, "generate-line-info");
  remove_option(source.options, "dopt");
  merge_options(source.options, {"--device-debug", "--gpu-architecture=compute" + target});
  return compile_source(std::move(source), 0).code;
}

}  // namespace

ptx::SourceLines source_lines_of(const std::shared_ptr<const Code>& code) {
  using Lines = std::map<std::string, std::vector<std::string_view>, std::less<>>;
  return [code, files = std::make_shared<Lines>()](std::string_view file, std::uint32_t line) {
    const auto add = [&](const SourceFile& each) {
      files->emplace(each.name, split(each.text, '\n'));
    };
    if (files->empty()) {
      std::ranges::for_each(code->listings, add);
      if (code->source) {
        add(code->source->main);
        std::ranges::for_each(code->source->headers, add);
      }
    }
    const auto found = files->find(without(std::string(file), virtual_source_folder));
    return found != files->end() && line - 1 < found->second.size() ? found->second[line - 1]
                                                                    : std::string_view();
  };
}

const ptx::Program& DebugBuilds::program_for(const Launch& launch,
                                             const std::set<std::string>& shared_variables) {
  std::shared_ptr<const Code>& build = builds_[{launch.code, shared_variables}];
  if (!build) {
    build = debug_build_of(*launch.code, ModuleFacts::of(launch.code)->module(), shared_variables);
  }
  return programs_
      .try_emplace({build, launch.kernel, launch.recorded_architecture},
                   ModuleFacts::of(build)->module(), launch.kernel, cpu_lowering_of(launch, true))
      .first->second;
}

void DebugBuilds::check(const Launch& launch, const FirstCheck& first, Outcome& outcome) {
  // A stray access has been found already, and a -G build would only find it again.
  const bool has_strayed =
      outcome.fault ||
      std::ranges::count(outcome.findings, FindingKind::OutOfBounds, &Finding::kind) != 0;
  const std::set<std::string> shared_variables =
      functions_shared_variables(first.program.lowered());
  const bool is_described = first.program.lowered().debug_info && shared_variables.empty();
  if (!launch.code->source || is_described || has_strayed) {
    return;
  }
  ptx::RunOptions options = first.options;
  options.timeout_seconds =
      std::min(options.timeout_seconds.value_or(max_debug_seconds), max_debug_seconds);
  const Dim3& grid = first.input.grid;
  const std::uint64_t work = first.result.run.thread_instructions;
  if (work > max_thread_instructions) {
    if (!options.blocks.empty() || first.result.blocks_communicate ||
        work / grid.volume() > max_thread_instructions) {
      outcome.caveats.push_back(fmt::format(
          "{} were not checked in so long a launch; --option=-G does that", debug_checks));
      return;
    }
    options.blocks = {{0, 0, 0}, position_in(grid, grid.volume() - 1)};
    outcome.caveats.push_back(fmt::format(
        "{} were checked only in the first and last blocks; --option=-G checks all", debug_checks));
  }
  try {
    const ptx::CheckResult result =
        ptx::check(program_for(launch, shared_variables), first.input, first.regions,
                   {.source_lines = source_lines_of(launch.code)}, options);
    std::vector<Finding> found;
    for (const ptx::CheckFinding& each : result.findings) {
      const auto is_same = [&](const Finding& known) {
        return known.kind == each.finding.kind && known.line == each.finding.line;
      };
      if (each.rests_on_debug_info && std::ranges::none_of(outcome.findings, is_same)) {
        // Its lines of PTX are not those of the launch's code.
        Finding& finding = found.emplace_back(each.finding);
        finding.ptx_line.reset();
        finding.steps.clear();
      }
    }
    if (found.empty() && result.run.fault) {
      throw UnsupportedError(result.run.fault->message);
    }
    outcome.findings.insert(outcome.findings.begin(), found.begin(), found.end());
  } catch (const Error& error) {
    outcome.caveats.push_back(fmt::format("{} were not checked, since a -G build failed: {}",
                                          debug_checks,
                                          excerpt(split(error.what(), '\n').front())));
  }
}

}  // namespace ptxstep
