#pragma once

// A fault reaches the host long after the guilty launch, and from then on the driver answers no
// question. So each stream writes its progress to the host's memory, which stays as it was when the
// GPU stopped.
//
// A mark goes only just before a launch, which would have waited for the same work. Anywhere else
// it could hold up another stream that shares the hardware's queue. The end of a stream's last
// launch is therefore learnt from an event, for as long as the driver answers.

#include <condition_variable>
#include <map>
#include <mutex>

#include "capture/guest/allowance.hpp"
#include "capture/guest/stream_marks.hpp"

namespace ptxstep {

/// Follows which of the program's launches are running, without ever waiting for one. Safe from any
/// thread.
class Marks {
 public:
  Marks(Streams& streams, const MemoryMap& memory);

  /// These go around the program's own call. A kernel's parameters are taken from `call`.
  /// `was_refused` if the call put nothing in the stream.
  StreamMarks& before_launch(const std::shared_ptr<GpuStream>& stream, Submission submission,
                             const LaunchCall* call);
  /// A short way to the same, for a familiar kernel that can share the last launch's mark. It
  /// counts the launch too. It returns null, and does nothing, for any other.
  StreamMarks* join_open_batch(const LaunchCall& call, CUcontext current,
                               const LoadedFunction& function, LaunchCounter& counter);
  void after_launch(StreamMarks& marks, bool was_refused);
  /// The program is about to make a call that may put something else in a stream, or wait for one.
  /// `can_fault` if that is a copy or the like.
  void before_other_work(bool can_fault = false);

  /// Asks the driver about the streams that have unfinished launches. Returns their fault, if any.
  std::optional<Finding> poll();
  /// The sequence number of the first launch that is not known to have finished, if there is one.
  /// With a context, only its launches count.
  std::optional<std::uint64_t> oldest_unfinished(const GpuContext* context = nullptr);
  /// Whether a backup that may be still to come reads that address.
  bool will_back_up(DeviceAddress address);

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
  /// Whether a context went before its launches were seen to end.
  bool has_lost_launches() const { return has_lost_launches_; }

 private:
  using Lock = std::unique_lock<std::mutex>;

  // These may let go of the lock meanwhile.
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
  /// The stream of the last launch, while nothing else has been asked of the GPU since.
  StreamMarks* open_ = nullptr;
  std::uint64_t other_work_ = 0;
  std::uint64_t transfers_ = 0;
  Allowance mark_allowance_;
  Allowance backup_allowance_;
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
