#include "investigate/sweep/sweep.hpp"

#include "base/text.hpp"
#include "cli/commands/reports.hpp"
#include "cli/common/changed_code.hpp"
#include "cli/common/command.hpp"
#include "cli/common/next_command.hpp"
#include "cli/common/shared_options.hpp"
#include "cli/common/snapshot_operand.hpp"

namespace ptxstep {
namespace {

int execute_sweep(const Arguments& arguments) {
  return print_report(report_of_sweep(arguments), arguments);
}

Options sweep_options() {
  Options tolerances = comparison_options();
  std::erase_if(tolerances, [](const Option& option) { return option.names == "launch"; });
  return joined(
      {{{"launch", "N", "which launch (default: the first that does not replay as recorded)"},
        {"ptxas", "PATH", "also assemble the PTX with this ptxas; may be repeated"},
        {"nvrtc", "PATH", "also compile the source with this libnvrtc; may be repeated"},
        {"device", "auto|cpu|gpu", "or gpu:N; cpu leaves out the settings that need a GPU"},
        {"threads", "N", "how many cores the CPU device uses (default: all)"},
        {"timeout", "SECONDS", "for each run (default: 10 on a GPU, 120 on the CPU; 0: no limit)"},
        {"repeat", "N", "how many times each setting runs on the GPU (default: 3)"}},
       code_change_options(),
       tolerances,
       report_options()});
}

}  // namespace

Report report_of_sweep(const Arguments& arguments) {
  sweep::SweepOptions options{.launch = arguments.whole_number("launch", 0),
                              .device = read_device_options(arguments, false),
                              .compare = read_comparison_options(arguments)};
  options.repeat = arguments.whole_number("repeat", 2).value_or(options.repeat);
  const Snapshot snapshot = open_snapshot_or_spec(arguments.operands().front(), options.device);
  for (const std::string& path : arguments.all("ptxas")) {
    options.assemblers.emplace_back(path);
  }
  for (const std::string& path : arguments.all("nvrtc")) {
    options.compilers.push_back(Nvrtc::at(path));
  }

  const LaunchRange launches =
      options.launch ? LaunchRange{*options.launch, *options.launch} : LaunchRange{};
  if (const auto changed = run_changed_code(snapshot, launches, options.device, arguments)) {
    // The changed run holds only the chosen launch.
    options.launch = options.launch ? std::optional(0) : std::nullopt;
    Report report = sweep::sweep_snapshot(changed->snapshot, options);
    report.notes.insert(report.notes.begin(), changed->notes.begin(), changed->notes.end());
    return report;
  }
  Report report = sweep::sweep_snapshot(snapshot, options);
  report.next_command = command_after_sweep(report, snapshot);
  return report;
}

CliCommand sweep_command_line() {
  return {.name = "sweep",
          .summary = "replay a launch under many compiler settings, and say which stage matters",
          .operands = "SNAP | SPEC.json",
          .min_operands = 1,
          .max_operands = 1,
          .options = sweep_options(),
          .example = "ptxstep sweep wrong.snap --launch 3 --ptxas /usr/local/cuda-12.6/bin/ptxas",
          .run = execute_sweep};
}

}  // namespace ptxstep
