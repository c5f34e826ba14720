#pragma once

#include "harness/launch/workspace.hpp"
#include "replay/launch/repeat.hpp"
#include "snapshot/format/writer.hpp"

namespace ptxstep {

/// Runs a planned launch on the workspace's memory, and applies its changes to the workspace.
/// Records the launch if `writer` is given.
std::pair<Launch, RepeatedOutcome> run_in_workspace(Workspace& workspace, Device& device,
                                                    const std::shared_ptr<const Code>& code,
                                                    const std::string& kernel,
                                                    const LaunchSpec& spec,
                                                    std::uint64_t repeat = 1,
                                                    SnapshotWriter* writer = nullptr);

}  // namespace ptxstep
