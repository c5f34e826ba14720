#include "replay/diff/diff.hpp"

#include "base/text.hpp"
#include "cli/commands/reports.hpp"
#include "cli/common/command.hpp"
#include "cli/common/next_command.hpp"
#include "cli/common/page_option.hpp"
#include "cli/common/shared_options.hpp"
#include "harness/data/safetensors.hpp"
#include "replay/operators/diff_fingerprints.hpp"
#include "replay/operators/diff_operators.hpp"

namespace ptxstep {
namespace {

/// A snapshot's name may contain "=", so an existing path is a reference only if it holds arrays.
bool is_reference_operand(const std::string& operand) {
  std::error_code error;
  const bool names_arrays = to_lower(operand).ends_with(".npy") || is_safetensors(operand);
  return fs::exists(operand, error) ? names_arrays && fs::is_regular_file(operand)
                                    : contains(operand, "=");
}

LineUp read_line_up(const Arguments& arguments) {
  const std::optional<std::string> word = arguments.text("by");
  if (!word) {
    return LineUp::Automatic;
  }
  if (!is_among(to_lower(*word), {"operator", "launch"})) {
    throw InputError("--by {}: expected operator or launch", *word);
  }
  return to_lower(*word) == "operator" ? LineUp::ByOperator : LineUp::ByLaunch;
}

Report compare_fingerprints(const Snapshot& a, const Snapshot& b, const Arguments& arguments) {
  for (const char* option : {"atol", "ulp", "as", "launch", "by"}) {
    if (arguments.has(option)) {
      throw InputError("--{} does not go with fingerprints, which take only --rtol", option);
    }
  }
  Report report = diff_fingerprints(a, b, arguments.real_number("rtol").value_or(0));
  add_commands_after_fingerprints(report, a, b);
  return report;
}

int execute_diff(const Arguments& arguments) {
  const PageOutput page("diff", arguments);
  return page.deliver(report_of_diff(arguments));
}

}  // namespace

Report report_of_diff(const Arguments& arguments) {
  const std::vector<std::string> others(arguments.operands().begin() + 1,
                                        arguments.operands().end());
  if (std::ranges::any_of(others, is_reference_operand)) {
    if (arguments.has("by")) {
      throw InputError("--by lines up two snapshots, so it does not go with a reference array");
    }
    return read_references(arguments, others)
        .diff(Snapshot(arguments.operands()[0]), read_launch_range(arguments));
  }
  if (others.size() > 1) {
    throw InputError(
        "'{}' is one argument too many: diff takes two snapshots, or one and NAME=FILE.npy...",
        others[1]);
  }
  const CompareOptions options = read_comparison_options(arguments);
  const LineUp line_up = read_line_up(arguments);
  const Snapshot a(arguments.operands()[0]);
  const Snapshot b(arguments.operands()[1]);
  if (a.fingerprint_batches() != 0 || b.fingerprint_batches() != 0) {
    return compare_fingerprints(a, b, arguments);
  }
  Report report = diff_snapshots_by(line_up, a, b, options, read_launch_range(arguments));
  report.next_command = command_after_diff(report, a, b, arguments);
  return report;
}

CliCommand diff_command_line() {
  return {.name = "diff",
          .summary = "compare two snapshots, or one with reference arrays",
          .operands = "A B | SNAP NAME=FILE.npy...",
          .min_operands = 2,
          .max_operands = SIZE_MAX,
          .options = joined(
              {{{"by", "operator|launch",
                 "how launches are paired (default: by operator, if both record operators)"}},
               comparison_options(),
               report_options(),
               page_option_with_force()}),
          .example = "ptxstep diff h100.snap h200.snap --ulp 2",
          .run = execute_diff};
}

}  // namespace ptxstep
