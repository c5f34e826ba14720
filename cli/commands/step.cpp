#include "replay/step/step.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "cli/command.hpp"
#include "cli/shared_options.hpp"

namespace ptxstep {
namespace {

/// The command for each snapshot, since either may be the one at fault.
std::string for_each_snapshot(std::string_view command, std::string_view options,
                              const LaunchReport& launch, const Arguments& arguments) {
  std::vector<std::string> commands;
  for (const std::string& snapshot : arguments.operands()) {
    const std::uint64_t number =
        commands.empty() ? launch.launch : launch.other_launch.value_or(launch.launch);
    commands.push_back(fmt::format("ptxstep {} {} --launch {}{}", command, shell_quoted(snapshot),
                                   number, options));
  }
  return join(commands, "; ");
}

/// Those that choose the two sides, and what counts as a difference.
std::string options_to_keep(const Arguments& arguments) {
  std::string options;
  for (const char* name : {"device", "against", "ulp", "rtol", "atol", "as"}) {
    for (const std::string& value : arguments.all(name)) {
      options += fmt::format(" --{} {}", name, shell_quoted(value));
    }
  }
  return options;
}

std::string command_to_try_next(const Report& report, const Arguments& arguments) {
  const auto launch = std::ranges::find_if(
      report.launches, [](const LaunchReport& each) { return !each.findings.empty(); });
  if (launch == report.launches.end()) {
    return {};
  }
  const Finding& first = launch->findings.front();
  if (first.cause == "race" || first.cause == "unwritten") {
    return for_each_snapshot("replay", " --check", *launch, arguments);
  }
  if (first.cause == "unexplained" || first.cause == "undetermined") {
    return for_each_snapshot("sweep", "", *launch, arguments);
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
    return fmt::format("ptxstep step {}{} --launch {}{} --unexplained",
                       shell_quoted(arguments.operands().front()), second, launch->launch,
                       options_to_keep(arguments));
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
