#pragma once

// A fault reaches the host long after the guilty launch, and from then on the driver answers no
// question. So each stream writes its progress to two words of the host's memory, which stay as
// they were when the GPU stopped.

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>

#include "capture/guest/allowance.hpp"
#include "capture/guest/backup_arena.hpp"
#include "capture/guest/submission.hpp"

namespace ptxstep {

/// Neighbouring launches of one stream, with a mark before the first and none between them.
struct MarkedBatch {
  std::uint32_t number = 0;
  std::vector<Submission> submissions;
  BackupArena::Backup backup;
  const BackupArena* arena = nullptr;
  bool is_closed = false;     ///< A mark follows it.
  bool is_unordered = false;  ///< Two threads added to it at once.
};

/// Follows which of the program's launches are running, without ever waiting for one. Safe from any
/// thread.
class Marks {
 public:
  struct StreamMarks;

  Marks(Streams& streams, const MemoryMap& memory);
  Marks(const Marks&) = delete;
  Marks& operator=(const Marks&) = delete;
  ~Marks();

  /// These go around the program's own call. `was_refused` if that put nothing in the stream.
  StreamMarks& before_launch(const std::shared_ptr<GpuStream>& stream, Submission submission);
  void after_launch(StreamMarks& marks, bool was_refused);
  /// The program is about to make a call that may put something else in a stream, or wait for one.
  void before_other_work();

  /// Asks the driver about the streams that have unfinished launches. Returns their fault, if any.
  std::optional<Finding> poll();
  /// The sequence number of the first launch that is not known to have finished, if there is one.
  /// With a context, only its launches count.
  std::optional<std::uint64_t> oldest_unfinished(const GpuContext* context = nullptr);

  /// Called at a steady pace. Returns whether a stream is where it was at the last call.
  bool has_stalled();
  /// If a batch has run for longer than `seconds` for each of its launches, this returns it, with
  /// the others that have been running nearly as long. It does not return them again while they
  /// run.
  std::vector<MarkedBatch> take_overdue(double seconds);
  /// Whether one of those has ended since. The rest are then timed afresh.
  bool has_overdue_ended();
  /// After a fault, those that had started and not finished in the contexts that it ended.
  std::vector<MarkedBatch> in_flight();

  /// The driver must not be called while the context goes, so its arena is freed afterwards.
  void forget_context(const GpuContext& context);
  void free_forgotten();

 private:
  struct ContextMarks;

  ContextMarks& marks_of(const GpuContext& context, std::unique_lock<std::mutex>& lock);
  StreamMarks& marks_of(const std::shared_ptr<GpuStream>& stream,
                        std::unique_lock<std::mutex>& lock);
  bool can_join(const StreamMarks& marks, const Submission& submission);
  void start_batch(StreamMarks& marks, Submission submission, std::unique_lock<std::mutex>& lock);
  /// Puts a mark after the stream's last batch. It lets go of the lock meanwhile.
  void close(StreamMarks& marks, std::unique_lock<std::mutex>& lock);
  void drop_finished_streams();

  Streams& streams_;
  const MemoryMap& memory_;

  std::mutex mutex_;
  std::mutex setup_mutex_;
  std::condition_variable call_ended_;
  std::map<const GpuContext*, std::unique_ptr<ContextMarks>> contexts_;
  std::map<const GpuStream*, std::unique_ptr<StreamMarks>> by_stream_;
  std::vector<std::unique_ptr<BackupArena>> forgotten_;
  /// The stream of the last launch, while nothing else has been asked of the GPU since.
  StreamMarks* open_ = nullptr;
  std::uint64_t other_work_ = 0;
  std::size_t overdue_ = 0;
  Allowance mark_allowance_;
  Allowance backup_allowance_;
};

}  // namespace ptxstep
