// A finding in only some builds of a source means a miscompilation or undefined behaviour. A build
// with -G follows the source statement by statement, so it serves as the reference.

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "base/text.hpp"
#include "investigate/sweep/causes.hpp"

namespace ptxstep::sweep {
namespace {

bool is_debug_build(const Row* row) { return row->setting.is_debug; }

/// Names each compiler once. The captured PTX is named only if no rebuild used the same compiler.
std::string name_builds(const std::vector<const Row*>& rows) {
  std::vector<std::string> names;
  for (const Row* row : rows) {
    const Setting& setting = row->setting;
    const bool is_rebuilt = std::ranges::any_of(rows, [&](const Row* other) {
      return other->setting.form == Form::Source && other->setting.compiler == setting.compiler &&
             other->setting.is_debug == setting.is_debug;
    });
    const std::string recorded = setting.compiler.empty() ? "compiler" : setting.compiler;
    const std::string name =
        setting.form == Form::Source ? setting.tool : "the recorded " + recorded;
    if ((setting.form == Form::Source || !is_rebuilt) && std::ranges::count(names, name) == 0) {
      names.push_back(name);
    }
  }
  return join(names, " and ");
}

Stage stage_of_undefined_behaviour(const Finding& finding) {
  if (finding.kind == FindingKind::Race) {
    return Stage::Race;
  }
  return finding.kind == FindingKind::Uninitialized ? Stage::UnwrittenMemory : Stage::KernelFault;
}

std::string describe_lasting_undefined_behaviour(const Table& table, bool results_differ) {
  std::string message = results_differ
                            ? "The checkers find a bug in the kernel, so its result is undefined "
                              "and the differences say nothing about the compiler. Fix that first."
                            : "The settings agree, but the checkers find a bug in the kernel, so "
                              "another build or another run may differ.";
  const bool has_reference = std::ranges::any_of(table.checked, [&](const CheckedBuild& build) {
    return is_debug_build(&table.rows[build.row]);
  });
  return has_reference ? message
                       : message +
                             " No unoptimised build of the source could be checked, so a fault in "
                             "the compiler that made the PTX would look the same.";
}

}  // namespace

void name_suspect(const Table& table, const std::vector<const Row*>& wrong,
                  const std::vector<const Row*>& right, Diagnosis& diagnosis) {
  std::vector<const Row*> witnesses = right;
  std::erase_if(witnesses, is_debug_build);
  std::set<std::string> wrong_versions;
  for (const Row* row : wrong) {
    if (row->setting.compiler.starts_with("NVRTC")) {
      wrong_versions.insert(row->setting.compiler);
    }
  }
  const std::string look_for =
      "undefined behaviour that the checkers do not look for, such as signed overflow or type "
      "punning";
  std::string text;
  if (table.source_tests_compiler) {
    text =
        "But the source tests the compiler's version or -G, so the builds need not be the same "
        "program.";
  } else if (witnesses.size() == right.size() || wrong.empty()) {
    text = fmt::format(
        "Without an unoptimised build to compare with, ptxstep cannot tell which. Look for {}.",
        look_for);
  } else if (!witnesses.empty()) {
    diagnosis.suspect = Suspect::Compiler;
    text = fmt::format(
        "The optimised build by {} agrees with the unoptimised one, so suspect a miscompilation by "
        "{}. It could also be alone in exploiting {}.",
        name_builds(witnesses), name_builds(wrong), look_for);
  } else if (wrong_versions.size() > 1) {
    diagnosis.suspect = Suspect::Source;
    text = fmt::format(
        "Every optimiser that was tried departs from the unoptimised build ({}), so look first for "
        "{}.",
        name_builds(wrong), look_for);
  } else {
    text = fmt::format(
        "No other version of NVRTC could be tried, to tell which: give one with --nvrtc. If it "
        "optimises the source correctly, suspect {}; if not, look for {}.",
        name_builds(wrong), look_for);
  }
  diagnosis.message += " " + text;
}

Diagnosis cause_of_undefined_behaviour(const Table& table, bool results_differ) {
  std::vector<const Row*> faulty;
  std::vector<const Row*> clean;
  std::vector<const Row*> clean_unfused;
  for (const CheckedBuild& build : table.checked) {
    const Row* row = &table.rows[build.row];
    if (!build.undefined_behaviour.empty()) {
      faulty.push_back(row);
    } else if (build.has_ended) {
      (row->setting.arithmetic == Arithmetic::Unfused ? clean_unfused : clean).push_back(row);
    }
  }
  const Stage own_stage = stage_of_undefined_behaviour(table.undefined_behaviour.front());
  if (faulty.empty() || clean.empty()) {
    return {.stage = own_stage,
            .message = describe_lasting_undefined_behaviour(table, results_differ)};
  }
  const bool needs_fusing = std::ranges::any_of(clean_unfused, [&](const Row* row) {
    return std::ranges::none_of(
        clean, [&](const Row* other) { return other->setting.tool == row->setting.tool; });
  });
  if (needs_fusing) {
    return {
        .stage = own_stage,
        .message =
            "The finding disappears with --fmad=false, so it depends on multiplies and adds being "
            "fused into one rounding. That is allowed, and the kernel must be right either way."};
  }
  Diagnosis diagnosis{
      .stage = Stage::FrontEnd,
      .message = fmt::format(
          "The checkers find a bug in the PTX of {}, and none in that of {}. A finding that "
          "depends on the compiler or its optimiser means a miscompilation or undefined behaviour.",
          name_builds(faulty), name_builds(clean))};
  if (std::ranges::any_of(faulty, is_debug_build) && !table.source_tests_compiler) {
    diagnosis.stage = own_stage;
    diagnosis.message +=
        " The unoptimised build has it, so it is in the source, and optimising only hides it.";
    return diagnosis;
  }
  name_suspect(table, faulty, clean, diagnosis);
  if (const auto debug = std::ranges::find_if(clean, is_debug_build);
      debug != clean.end() && faulty.front()->setting.form != Form::Source) {
    diagnosis.odd_row = static_cast<std::size_t>(*debug - table.rows.data());
  }
  return diagnosis;
}

}  // namespace ptxstep::sweep
