#pragma once

// A fault reaches the host long after the launch that caused it, and then every driver query fails.
// So each stream writes a progress number, called a mark, to host memory, which keeps its contents
// when the GPU stops.
//
// A mark is enqueued only just before a launch, which would have waited for the same work. Anywhere
// else it could block another stream that shares the hardware queue. So an event detects the end of
// a stream's last launch, for as long as driver queries work.

#include <condition_variable>
#include <map>
#include <mutex>

#include "capture/guest/stream_marks.hpp"
#include "capture/guest/token_bucket.hpp"

namespace ptxstep {

/// Follows which of the program's launches are running, without ever waiting for one. Safe from any
/// thread.
class Marks {
 public:
  Marks(Streams& streams, const MemoryMap& memory);

  /// `before_launch` and `after_launch` surround the program's call. A kernel's parameters come
  /// from `call`. `was_refused` means that the call enqueued nothing.
  StreamMarks& before_launch(const std::shared_ptr<GpuStream>& stream, Submission submission,
                             const LaunchCall* call);
  /// The fast path of `before_launch`, for a familiar kernel that can share the last launch's mark.
  /// It also counts the launch, and takes `caller`. For any other launch it does nothing and
  /// returns null.
  StreamMarks* join_open_batch(const LaunchCall& call, CUcontext current,
                               const LoadedFunction& function, Caller& caller,
                               LaunchCounter& counter);
  void after_launch(StreamMarks& marks, bool was_refused);
  /// Called before any other call that may enqueue work or wait for a stream. `can_fault` is true
  /// for a copy or the like.
  void before_other_work(bool can_fault = false);

  /// Asks the driver about the streams that have unfinished launches. Returns their fault, if any.
  std::optional<Finding> poll();
  /// The sequence number of the first launch that is not known to have finished, if there is one.
  /// With a context, only its launches count.
  std::optional<std::uint64_t> oldest_unfinished(const GpuContext* context = nullptr);
  /// Whether a backup that may still be pending reads that address.
  bool will_back_up(DeviceAddress address);

  /// Called periodically. Returns whether some stream has made no progress since the last call.
  bool has_stalled();
  /// If a batch has run for longer than `seconds` per launch, returns it and the other batches that
  /// have run for over half of `seconds`. An overdue batch triggers this only once.
  std::vector<MarkedBatch> take_overdue(double seconds);
  /// Whether a batch from `take_overdue` has since ended. If so, the timers of the rest restart.
  bool has_overdue_ended();
  /// After a fault, returns the batches that had started and not finished in the faulted contexts.
  std::vector<MarkedBatch> in_flight();

  /// The driver cannot be called while a context is destroyed, so `free_forgotten` frees its arena.
  void forget_context(const GpuContext& context);
  void free_forgotten();
  /// Whether a context was destroyed before its launches were seen to end.
  bool has_lost_launches() const { return has_lost_launches_; }

 private:
  using Lock = std::unique_lock<std::mutex>;

  // These may release the lock temporarily.
  ContextMarks& marks_of(const GpuContext& context, Lock& lock);
  StreamMarks& marks_of(const std::shared_ptr<GpuStream>& stream, Lock& lock);
  void mark(StreamMarks& marks, Lock& lock);
  void close(StreamMarks& marks, Lock& lock);
  CUresult ask_about(StreamMarks& marks, Lock& lock);

  bool is_worth_joining(const StreamMarks& marks);
  bool can_join(const StreamMarks& marks, const Submission& submission);
  BackupArena::Backup plan_backup(const StreamMarks& marks, const Submission& submission);
  void drop_finished_streams();

  std::mutex mutex_;
  /// The stream of the last launch, until the program gives the GPU any other work.
  StreamMarks* open_ = nullptr;
  std::uint64_t other_work_ = 0;
  std::uint64_t transfers_ = 0;
  TokenBucket mark_tokens_;
  TokenBucket backup_tokens_;
  std::condition_variable call_ended_;

  Streams& streams_;
  const MemoryMap& memory_;
  std::mutex setup_mutex_;
  std::map<const GpuContext*, std::unique_ptr<ContextMarks>> contexts_;
  std::map<const GpuStream*, std::unique_ptr<StreamMarks>> by_stream_;
  std::vector<std::unique_ptr<BackupArena>> forgotten_;
  std::size_t overdue_ = 0;
  std::atomic<bool> has_lost_launches_ = false;
};

}  // namespace ptxstep
