#pragma once

#include <deque>
#include <future>
#include <mutex>

#include "capture/inject/snapshot_set.hpp"
#include "capture/inject/submission.hpp"
#include "capture/record/event_log.hpp"

namespace ptxstep {

/// Lets a context's launches run without waiting for them, and writes a snapshot only of the one
/// that faults or hangs. It is never destroyed, since its watchdog may be looking.
class FlightRecorder {
 public:
  /// For the current context.
  FlightRecorder(CUdevice device, SnapshotSet& snapshots, const EventLog& log);

  CUdevice device() const { return device_; }

  /// These go around the program's own call. Streams are made to follow one another.
  void before_submission(CUstream stream, Submission submission);
  void after_submission(CUstream stream);
  /// Makes the stream wait for all that has been submitted.
  void hold_back(CUstream stream) const;

  /// Waits for all that has been submitted. If that ends in a fault, records it and returns false.
  bool wait();
  bool has_faulted() const;
  /// Whether the mirror may yet read an allocation that passes the test.
  bool may_read(const std::function<bool(const Allocation&)>& test);
  /// Gives the mirror's memory back, for the program to have.
  void release_memory();

  /// Writes the snapshot of the submission that was running. Only the first call does anything.
  void record(const Finding& fault);

  /// The context has gone.
  void abandon() { abandoned_ = true; }

 private:
  /// The caller holds the mutex.
  const Submission* running_submission() const;
  void write_snapshot(const Submission& submission, const Finding& fault);
  bool is_running(std::uint64_t number);
  void watch_for_hangs(double seconds);

  CUdevice device_;

  SnapshotSet& snapshots_;
  const EventLog& log_;
  Mirror mirror_;
  Owned<CUevent> last_finished_;
  std::optional<CUstream> last_stream_;
  std::atomic<bool> abandoned_ = false;

  std::mutex mutex_;  ///< The watchdog cannot wait for the session's: a launch call may hang too.
  std::deque<Submission> pending_;
  std::uint64_t first_pending_ = 1;
  std::uint64_t last_issued_ = 0;
  bool has_recorded_ = false;
  std::future<void> watchdog_;
};

}  // namespace ptxstep
