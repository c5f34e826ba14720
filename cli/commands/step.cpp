#include "investigate/step/step.hpp"

#include <algorithm>

#include "cli/commands/reports.hpp"
#include "cli/common/changed_code.hpp"
#include "cli/common/command.hpp"
#include "cli/common/next_command.hpp"
#include "cli/common/page_option.hpp"
#include "cli/common/shared_options.hpp"
#include "cli/common/snapshot_operand.hpp"

namespace ptxstep {
namespace {

int execute_step(const Arguments& arguments) {
  const PageOutput page("step", arguments);
  return page.deliver(report_of_step(arguments));
}

}  // namespace

Report report_of_step(const Arguments& arguments) {
  const StepOptions options{.launches = read_launch_range(arguments),
                            .device = read_device_options(arguments, false),
                            .against = arguments.text("against"),
                            .compare = read_comparison_options(arguments),
                            .only_unexplained = arguments.has("unexplained")};
  const std::vector<std::string>& snapshots = arguments.operands();
  const Snapshot first = open_snapshot_or_spec(snapshots.front(), options.device);
  DeviceOptions for_second = options.device;
  for_second.name = options.against.value_or(for_second.name);
  if (snapshots.size() == 2 && !read_code_change(arguments).is_empty()) {
    throw InputError("--with, -D and --grid make the second side, so give only one snapshot");
  }
  if (const auto changed = run_changed_code(first, options.launches, for_second, arguments)) {
    Report report = step_snapshots(first, changed->snapshot, options);
    report.notes.insert(report.notes.begin(), changed->notes.begin(), changed->notes.end());
    return report;
  }
  Report report =
      snapshots.size() == 1
          ? step_snapshot(first, options)
          : step_snapshots(first, open_snapshot_or_spec(snapshots.back(), for_second), options);
  report.next_command = command_after_step(report, arguments);
  return report;
}

CliCommand step_command_line() {
  Options devices = device_options();
  std::erase_if(devices, [](const Option& option) {
    return option.names != "device" && option.names != "threads" && option.names != "timeout";
  });
  return {.name = "step",
          .summary = "find the first instruction at which two devices, or two builds, diverge",
          .operands = "A [B]",
          .min_operands = 1,
          .max_operands = 2,
          .options =
              joined({{{"against", "cpu|gpu|recording",
                        "the other side: cpu, gpu, gpu:N or recording (default: cpu, or with no "
                        "GPU the recording)"},
                       {"unexplained", "",
                        "go past allowed rounding, to the first difference that is not allowed"}},
                      code_change_options(),
                      devices,
                      comparison_options(),
                      report_options(),
                      page_option_with_force()}),
          .example = "ptxstep step wrong.snap --device gpu --against cpu",
          .run = execute_step};
}

}  // namespace ptxstep
