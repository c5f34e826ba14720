#include "investigate/shrink/shrink.hpp"

#include "base/text.hpp"
#include "cli/common/command.hpp"
#include "cli/common/shared_options.hpp"

namespace ptxstep {
namespace {

int execute_shrink(const Arguments& arguments) {
  const std::optional<std::string> destination = arguments.text("output");
  if (!destination || destination->empty()) {
    throw InputError("shrink writes a new snapshot: name it with -o, as in -o small.snap");
  }
  shrink::ShrinkOptions options{.destination = *destination,
                                .overwrite = arguments.has("force"),
                                .launches = read_launch_range(arguments),
                                .device = read_device_options(arguments, false),
                                .repeat = read_repeat(arguments),
                                .compare = read_comparison_options(arguments),
                                .reduce = {.redact = arguments.has("redact")},
                                .history = arguments.whole_number("history", 0).value_or(0)};
  options.reduce.budget_seconds =
      arguments.real_number("budget").value_or(options.reduce.budget_seconds);

  Report report = shrink_snapshot(Snapshot(arguments.operands().front()), options);
  if (fs::is_directory(*destination)) {
    report.next_command = "ptxstep pack " + shell_quoted(*destination);
  }
  return print_report(report, arguments);
}

Options shrink_options() {
  Options tolerances = comparison_options();
  std::erase_if(tolerances, [](const Option& option) { return option.names == "launch"; });
  return joined(
      {{{"o,output", "SNAP2", "the snapshot to write; packed, if its name ends in .zip"},
        {"force", "", "replace a snapshot that is already there"},
        {"redact", "",
         "also drop paths, other kernels, and every value that the failure does not need"},
        {"launch", "N[-M]", "look for the failure in these launches only"},
        {"check", "",
         "keep the checkers' first finding, even if a later launch was recorded to fail"},
        {"history", "N", "also keep up to N earlier launches that made the values it depends on"},
        {"budget", "SECONDS", "how long to spend bisecting each launch (default: 60)"},
        {"device", "DEVICE", "auto, cpu, gpu or gpu:N; auto is the CPU if the failure shows there"},
        {"threads", "N", "how many cores the CPU device uses (default: all)"},
        {"timeout", "SECONDS", "when a launch counts as hung (default: 10 for a recorded hang)"},
        {"seed", "N", "on the CPU, the random order of threads under which it fails"},
        {"repeat", "N", "for a fault that comes and goes, how many times each trial runs"}},
       tolerances,
       report_options()});
}

}  // namespace

CliCommand shrink_command_line() {
  return {.name = "shrink",
          .summary = "cut a snapshot to what its failure needs, and list what remains",
          .operands = "SNAP -o SNAP2",
          .min_operands = 1,
          .max_operands = 1,
          .options = shrink_options(),
          .example = "ptxstep shrink crash.snap -o small.snap --redact",
          .run = execute_shrink};
}

}  // namespace ptxstep
