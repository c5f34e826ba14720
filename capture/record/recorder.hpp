#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "capture/record/control_folder.hpp"
#include "capture/record/memory_tracker.hpp"
#include "capture/snapshot/snapshot.hpp"
#include "capture/snapshot/writer.hpp"

namespace ptxstep {

/// Records the launches of one process on one GPU, waiting for each. With a trigger it keeps only
/// the last few, and writes them when one sets the trigger off.
class Recorder {
 public:
  /// `writer` is called only when there is something to write, and `log` when a trigger goes off.
  Recorder(std::function<SnapshotWriter&()> writer, const CaptureSettings& settings,
           std::function<std::vector<std::string>()> log = {},
           std::function<void(const std::string&)> warn = {});

  /// Takes in a launch that is about to start, with all the memory that it can reach. The GPU is
  /// idle. One that is not `wanted` is followed, and never written. Returns it with its buffers.
  const Launch& before_launch(Guest& guest, Launch launch, const std::vector<Allocation>& variables,
                              Provenance provenance, bool wanted = true);

  /// Waits for that launch and takes in its outcome, with what is already known to be wrong with
  /// it. `started` is false if the driver refused it. Returns the finding that ends the recording,
  /// if any.
  std::optional<Finding> after_launch(Guest& guest, bool started,
                                      std::vector<Finding> findings = {});

 private:
  std::optional<Finding> trigger_in(const Launch& launch, Outcome& outcome);
  void write_history();

  std::function<SnapshotWriter&()> writer_;
  std::function<std::vector<std::string>()> log_;
  std::function<void(const std::string&)> warn_;
  Triggers triggers_;
  std::uint64_t history_;
  MemoryTracker memory_;
  std::deque<RecordedLaunch> recent_;
  bool is_wanted_ = true;
};

}  // namespace ptxstep
