#pragma once

#include <optional>

#include "capture/record/control_folder.hpp"
#include "capture/record/memory_tracker.hpp"

namespace ptxstep {

/// Records the launches of one process on one GPU into a snapshot.
class Recorder {
 public:
  Recorder(const fs::path& folder, const Origin& origin, const CaptureSettings& settings)
      : writer_(folder, origin, settings.overwrite), memory_(writer_, settings.all_memory) {
    writer_.set_budget(settings.budget);
  }

  /// Saves a launch that is about to start, with all the memory that it can reach. The GPU is idle.
  void before_launch(Guest& guest, Launch launch, const std::vector<Allocation>& variables,
                     std::uint64_t sequence);

  /// Waits for that launch, and saves its outcome. `started` is false if the driver refused it.
  /// Returns whether it faulted.
  bool after_launch(Guest& guest, bool started);

  SnapshotWriter& writer() { return writer_; }

 private:
  SnapshotWriter writer_;
  MemoryTracker memory_;
  Launch current_;
};

}  // namespace ptxstep
