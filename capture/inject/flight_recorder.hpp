#pragma once

#include <deque>
#include <memory>
#include <mutex>

#include "capture/inject/call_site.hpp"
#include "capture/inject/driver_guest.hpp"
#include "capture/inject/mirror.hpp"
#include "capture/inject/planned_launch.hpp"
#include "capture/inject/snapshot_set.hpp"
#include "capture/record/event_log.hpp"

namespace ptxstep {

/// One call of the program's that runs kernels: a launch, or a graph's.
struct Submission {
  std::vector<PlannedLaunch> launches;
  std::vector<Allocation> memory;
  CallSite call_site;
  std::uint32_t stack_bytes = 0;
  /// Where the program had memory, to tell whether a stored pointer leads outside `memory`.
  std::shared_ptr<const std::vector<Allocation>> other_memory;
};

/// The variables and allocations that the launches' parameters lead to. Pointers in memory cannot
/// be followed without waiting, so while the program has little memory, or on request, it is all of
/// it.
/// Memory on another GPU is left out, and added to the gaps of the launches that point to it.
std::vector<Allocation> memory_to_mirror(Submission& submission, ProgramAddresses& addresses,
                                         CUdevice device, bool all_memory);

/// Lets a context's launches run without waiting for them, and writes a snapshot only of the one
/// that faults or hangs.
class FlightRecorder {
 public:
  /// For the current context.
  FlightRecorder(CUdevice device, SnapshotSet& snapshots, const EventLog& log);

  /// These go around the program's own call. Streams are made to follow one another.
  void before_submission(CUstream stream, Submission submission);
  void after_submission(CUstream stream);

  /// Waits for all that has been submitted. If that ends in a fault, records it and returns false.
  bool wait();
  /// Gives the mirror's memory back, for the program to have.
  void release_memory();

  /// Writes the snapshot of the submission that was running. Only the first call does anything.
  void record(const Finding& fault);

  /// Records a hang when a submission has run for that long. It returns once the context has gone.
  void watch_for_hangs(double seconds);
  void abandon() { abandoned_ = true; }

 private:
  void write_snapshot(const Submission& submission, const Finding& fault);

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
  bool has_recorded_ = false;
};

}  // namespace ptxstep
