#include "replay/run/replay.hpp"

#include "cli/commands/reports.hpp"
#include "cli/common/block_choice.hpp"
#include "cli/common/changed_code.hpp"
#include "cli/common/command.hpp"
#include "cli/common/next_command.hpp"
#include "cli/common/page_option.hpp"
#include "cli/common/shared_options.hpp"
#include "cli/common/snapshot_operand.hpp"
#include "harness/open_device.hpp"
#include "investigate/step/stored_trace.hpp"
#include "replay/cut/replaying.hpp"
#include "replay/run/fix.hpp"

namespace ptxstep {
namespace {

int execute_replay(const Arguments& arguments) {
  const PageOutput page("replay", arguments);
  return page.deliver(report_of_replay(arguments));
}

}  // namespace

Report report_of_replay(const Arguments& arguments) {
  const DeviceOptions device = read_device_options(arguments, true);
  ReplayOptions options{.launches = read_launch_range(arguments),
                        .chain = arguments.has("chain"),
                        .repeat = read_repeat(arguments),
                        .code = read_code_change(arguments),
                        .compare = read_comparison_options(arguments),
                        .outputs = read_output_options(arguments),
                        .device = device,
                        .references = read_references(arguments, arguments.all("expect"))};
  const bool traces = arguments.has("trace") || arguments.has("trace-block");
  const std::vector<Dim3> traced_blocks = parse_blocks(arguments.all("trace-block"));
  if (traces && !options.outputs.snapshot) {
    throw InputError("--trace stores the trace in a snapshot: name one with -o");
  }
  if (traces && (device.check || !device.blocks.empty())) {
    throw InputError(
        "--trace needs a plain run of the whole launch: leave out --check and --block");
  }
  const Snapshot snapshot = open_snapshot_or_spec(arguments.operands().front(), device,
                                                  device.check && !options.code.is_empty());
  if (!traces) {
    options.device = options_to_replay(snapshot, device);
  }
  if (!traces && !options.code.is_empty()) {
    options.device = options_to_judge_fix(snapshot, options.launches, options.device);
  }
  const std::unique_ptr<Device> opened = open_device(options.device);
  if (traces) {
    options.annotate = [&](const RecordedLaunch& recorded, const Launch& launch, Outcome& outcome) {
      add_trace(*opened, device, traced_blocks, recorded.outcome, launch, outcome);
    };
  }
  Report report = replay_snapshot(snapshot, *opened, options);
  report.next_command = command_after_replay(report, snapshot, arguments);
  return report;
}

CliCommand replay_command_line() {
  return {
      .name = "replay",
      .summary = "run a snapshot again and compare with what it recorded",
      .operands = "SNAP | SPEC.json",
      .min_operands = 1,
      .max_operands = 1,
      .options = joined(
          {{{"chain", "", "feed each launch the replayed outputs of those before it"},
            {"block", "X[,Y,Z]", "the same as --only-block"},
            {"trace", "", "store each launch's steps in the output, so that `step` needs no GPU"},
            {"trace-block", "X[,Y,Z]",
             "with --trace, a block to include if not all fit; may be repeated"}},
           code_change_options(),
           reference_options(),
           comparison_options(),
           output_options(),
           device_options(),
           report_options(),
           page_option()}),
      .example = "ptxstep replay crash.snap --with fixed.cu --device cpu",
      .run = execute_replay};
}

}  // namespace ptxstep
