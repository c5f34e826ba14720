#include "replay/step/step.hpp"

#include <algorithm>

#include "cli/command.hpp"
#include "cli/shared_options.hpp"

namespace ptxstep {
namespace {

std::string command_to_try_next(const Report& report, const Arguments& arguments) {
  const std::vector<Finding> findings = report.findings();
  if (findings.empty()) {
    return {};
  }
  const Finding& first = findings.front();
  const std::string launch = fmt::format("--launch {}", first.launch.value_or(0));
  const std::string snapshot = shell_quoted(arguments.operands().front());
  if (first.cause == "race" || first.cause == "unwritten") {
    return fmt::format("ptxstep replay {} {} --check", snapshot, launch);
  }
  if (first.cause == "unexplained" || first.cause == "undetermined") {
    return fmt::format("ptxstep sweep {} {}", snapshot, launch);
  }
  const bool is_traced =
      first.sides.size() == 2 && std::ranges::none_of(first.sides, [](const SideOfStep& side) {
        return side.step.ptx_line == 0;
      });
  if (is_traced && !arguments.has("unexplained") &&
      (first.cause == "approximate" || first.cause == "fused-multiply-add" ||
       first.cause == "flush-to-zero")) {
    const std::string second =
        arguments.operands().size() == 2 ? " " + shell_quoted(arguments.operands().back()) : "";
    return fmt::format("ptxstep step {}{} {} --unexplained", snapshot, second, launch);
  }
  return {};
}

int execute_step(const Arguments& arguments) {
  const StepOptions options{.launches = read_launch_range(arguments),
                            .device = read_device_options(arguments, false),
                            .against = arguments.text("against"),
                            .compare = read_comparison_options(arguments),
                            .only_unexplained = arguments.has("unexplained")};
  const std::vector<std::string>& snapshots = arguments.operands();
  const Snapshot first(snapshots.front());
  Report report = snapshots.size() == 1
                      ? step_snapshot(first, options)
                      : step_snapshots(first, Snapshot(snapshots.back()), options);
  report.next_command = command_to_try_next(report, arguments);
  return print_report(report, arguments);
}

}  // namespace

CliCommand step_command_line() {
  Options devices = device_options();
  std::erase_if(devices, [](const Option& option) {
    return option.names != "device" && option.names != "threads" && option.names != "timeout";
  });
  return {.name = "step",
          .summary = "find the first instruction at which two devices, or two builds, part ways",
          .operands = "A [B]",
          .least_operands = 1,
          .most_operands = 2,
          .options =
              joined({{{"against", "DEVICE",
                        "the other side: cpu, gpu, gpu:N or recording (default: cpu, or with no "
                        "GPU the recording)"},
                       {"unexplained", "",
                        "go past allowed rounding, to the first difference that is not allowed"}},
                      devices,
                      comparison_options(),
                      report_options()}),
          .example = "ptxstep step wrong.snap --device gpu --against cpu",
          .run = execute_step};
}

}  // namespace ptxstep
