#include "replay/diff/diff.hpp"

#include "base/text.hpp"
#include "cli/common/command.hpp"
#include "cli/common/next_command.hpp"
#include "cli/common/page_option.hpp"
#include "cli/common/shared_options.hpp"

namespace ptxstep {
namespace {

/// A snapshot's name may contain "=", so an existing path is a reference only if it is a .npy file.
bool is_reference_operand(const std::string& operand) {
  std::error_code error;
  return fs::exists(operand, error)
             ? to_lower(operand).ends_with(".npy") && fs::is_regular_file(operand)
             : contains(operand, "=");
}

int execute_diff(const Arguments& arguments) {
  const PageOutput page("diff", arguments);
  const std::vector<std::string> others(arguments.operands().begin() + 1,
                                        arguments.operands().end());
  if (std::ranges::any_of(others, is_reference_operand)) {
    return page.deliver(read_references(arguments, others)
                            .diff(Snapshot(arguments.operands()[0]), read_launch_range(arguments)));
  }
  if (others.size() > 1) {
    throw InputError(
        "'{}' is one argument too many: diff takes two snapshots, or one and NAME=FILE.npy...",
        others[1]);
  }
  const CompareOptions options = read_comparison_options(arguments);
  const Snapshot a(arguments.operands()[0]);
  const Snapshot b(arguments.operands()[1]);
  Report report = diff_snapshots(a, b, options, read_launch_range(arguments));
  report.next_command = command_after_diff(report, a, b, arguments);
  return page.deliver(report);
}

}  // namespace

CliCommand diff_command_line() {
  return {.name = "diff",
          .summary = "compare two snapshots launch by launch, or one with reference arrays",
          .operands = "A B | SNAP NAME=FILE.npy...",
          .min_operands = 2,
          .max_operands = SIZE_MAX,
          .options = joined({comparison_options(), report_options(), page_option_with_force()}),
          .example = "ptxstep diff h100.snap h200.snap --ulp 2",
          .run = execute_diff};
}

}  // namespace ptxstep
