#include "cli/common/changed_code.hpp"

#include "harness/open_device.hpp"
#include "harness/spec/spec.hpp"
#include "replay/cut/replaying.hpp"
#include "replay/run/replay.hpp"

namespace ptxstep {

Options code_change_options() {
  return joined(
      {{{"with", "FILE", "take the kernels from this .cu, .ptx, .cubin, .fatbin or Triton .py"},
        {"grid", "X[,Y,Z]", "launch this grid in place of the recorded one"}},
       compiler_options()});
}

CodeChange read_code_change(const Arguments& arguments) {
  CodeChange change{arguments.text("with"), read_compiler_options(arguments)};
  if (const auto grid = arguments.text("grid")) {
    change.grid = grid_from_flag(*grid);
  }
  return change;
}

std::optional<ChangedRun> run_changed_code(const Snapshot& snapshot, LaunchRange launches,
                                           const DeviceOptions& device,
                                           const Arguments& arguments) {
  const CodeChange change = read_code_change(arguments);
  if (change.is_empty()) {
    return std::nullopt;
  }
  const TemporaryFolder folder;
  const ReplayOptions options{.launches = launches,
                              .code = change,
                              .outputs = {.snapshot = folder / "changed"},
                              .device = options_to_replay(snapshot, device)};
  Report report = replay_snapshot(snapshot, *open_device(options.device), options);
  if (report.snapshot.empty() && !report.all_problems().empty()) {
    throw UnsupportedError("the changed code did not run: {}", report.all_problems().front());
  }
  return ChangedRun{{folder / "changed", change.file.value_or("the changed code")},
                    std::move(report.notes)};
}

}  // namespace ptxstep
