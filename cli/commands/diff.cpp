#include "replay/diff/diff.hpp"

#include "cli/command.hpp"
#include "cli/next_command.hpp"
#include "cli/page_option.hpp"
#include "cli/shared_options.hpp"

namespace ptxstep {
namespace {

int execute_diff(const Arguments& arguments) {
  const PageOutput page("diff", arguments);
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
          .summary = "compare two snapshots launch by launch",
          .operands = "A B",
          .least_operands = 2,
          .most_operands = 2,
          .options = joined({comparison_options(), report_options(), page_option_with_force()}),
          .example = "ptxstep diff h100.snap h200.snap --ulp 2",
          .run = execute_diff};
}

}  // namespace ptxstep
