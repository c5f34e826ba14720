#include "replay/launch/workspace_launch.hpp"

namespace ptxstep {

std::pair<Launch, RepeatedOutcome> run_in_workspace(Workspace& workspace, Device& device,
                                                    const std::shared_ptr<const Code>& code,
                                                    const std::string& kernel,
                                                    const LaunchSpec& spec, std::uint64_t repeat,
                                                    SnapshotWriter* writer) {
  Launch launch = workspace.make_launch(code, kernel, spec);
  if (writer) {
    writer->add_launch(launch);
  }
  RepeatedOutcome ran = run_repeatedly(device, launch, repeat);
  device.explain_fault(launch, ran.outcome);
  if (workspace.widen_after(launch, ran.outcome)) {
    if (writer) {
      writer->withdraw_launch();
    }
    return run_in_workspace(workspace, device, code, kernel, spec, repeat, writer);
  }
  if (writer) {
    writer->add_outcome(launch, ran.outcome);
  }
  workspace.apply(launch, ran.outcome);
  return {std::move(launch), std::move(ran)};
}

}  // namespace ptxstep
