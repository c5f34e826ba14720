#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "capture/supervisor/ignore_filter.hpp"
#include "capture/supervisor/memory_tracker.hpp"
#include "capture/supervisor/settings.hpp"
#include "snapshot/format/snapshot.hpp"
#include "snapshot/format/writer.hpp"

namespace ptxstep {

/// Records the launches of one process on one GPU, each from its memory before and after. With a
/// trigger it keeps only the last few, and writes them when the trigger fires.
class Recorder {
 public:
  /// How a launch ended.
  struct Ending {
    bool has_run = true;  ///< False if the driver refused it.
    std::optional<Finding> fault;
    std::string gap;  ///< What the snapshot lacks because of events during the launch.
  };

  /// `writer` is called only when there is something to write.
  Recorder(std::function<SnapshotWriter&()> writer, AllocationTable& table, int device,
           const CaptureSettings& settings, std::function<void(const std::string&)> warn = {});
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  /// Records a launch that is about to start, with all the memory that it can reach. Its outcome
  /// holds the findings known so far. Earlier launches may still be running. Returns whether
  /// another process or GPU may write its memory.
  bool before_launch(std::uint64_t id, ProgramMemory& memory, RecordedLaunch launch,
                     const std::vector<Allocation>& variables, const PoolView& pools = {});
  /// Whether the host can write some of a running launch's memory as it runs.
  bool reaches_host_memory(std::uint64_t id) const;
  /// Returns the finding that ends the recording, if there is one.
  std::optional<Finding> after_launch(std::uint64_t id, ProgramMemory& memory, Ending ending,
                                      const PoolView& pools = {});
  /// Replaces what is known of an operator, if it has launches here.
  void update_operator(const std::shared_ptr<const Operator>& step);

  /// Writes the launch that fired the trigger, and the launches that were kept from before it.
  void write_history(std::vector<std::string> log);

 private:
  std::optional<Finding> trigger_in(const Launch& launch, Outcome& outcome);
  /// Makes that launch the journal's last record, so that its outcome can follow.
  void bring_to_end(std::uint64_t id);
  void withdraw_last();

  std::function<SnapshotWriter&()> writer_;
  std::function<void(const std::string&)> warn_;
  Triggers triggers_;
  std::uint64_t history_;
  IgnoreFilter ignored_;
  BufferNames names_;
  MemoryTracker memory_;
  std::map<std::uint64_t, RecordedLaunch> running_;
  std::optional<std::uint64_t> last_written_;  ///< The running launch that is last in the journal.
  std::deque<RecordedLaunch> recent_;
  std::set<std::uint64_t> written_operators_;
};

}  // namespace ptxstep
