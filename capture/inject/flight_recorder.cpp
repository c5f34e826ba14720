#include "capture/inject/flight_recorder.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/parallel.hpp"
#include "base/text.hpp"
#include "capture/inject/own_calls.hpp"
#include "harness/gpu/gpu_device.hpp"
#include "harness/model/kernel_name.hpp"

namespace ptxstep {
namespace {

std::string describe_submission(const Submission* submission) {
  if (submission == nullptr || submission->launches.empty()) {
    return "work on the GPU";
  }
  const std::string first = display_name(*submission->launches.front().name);
  std::string text = submission->launches.size() == 1
                         ? "a launch of " + first
                         : fmt::format("a graph that begins with {}", first);
  if (submission->call_site) {
    text += fmt::format(" (from {})", join_at_most(submission->call_site->frames(), ", ", 3));
  }
  return text;
}

}  // namespace

FlightRecorder::FlightRecorder(CUdevice device, SnapshotSet& snapshots, const EventLog& log)
    : device_(device),
      snapshots_(snapshots),
      log_(log),
      mirror_(device),
      last_finished_(make_event(CU_EVENT_DISABLE_TIMING)) {
  if (snapshots.settings().triggers.hang) {
    watchdog_ = start_in_background([this] {
      is_own_driver_call() = true;
      try {
        watch_for_hangs(snapshots_.settings().timeout_seconds);
      } catch (const std::exception& error) {
        snapshots_.give_up(error.what());
      }
    });
  }
}

bool FlightRecorder::wait() {
  const RelaxedCapture relaxed;
  const auto fault = fault_from(driver().cuEventSynchronize.attempt(last_finished_.get()));
  if (fault) {
    record(*fault);
  }
  // The watchdog may be writing a snapshot, which the program must not cut short by ending.
  const std::lock_guard lock(mutex_);
  return !fault;
}

bool FlightRecorder::has_faulted() const {
  const RelaxedCapture relaxed;
  return fault_from(driver().cuEventQuery.attempt(last_finished_.get())).has_value();
}

bool FlightRecorder::may_read(const std::function<bool(const Allocation&)>& test) {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(pending_, [&](const Submission& submission) {
    return std::ranges::any_of(submission.memory, test);
  });
}

void FlightRecorder::release_memory() {
  if (wait()) {
    const std::lock_guard lock(mutex_);
    first_pending_ += std::exchange(pending_, {}).size();
    mirror_.release();
  }
}

void FlightRecorder::hold_back(CUstream stream) const {
  if (last_stream_ && (stream != *last_stream_ || stream == CU_STREAM_PER_THREAD)) {
    driver().cuStreamWaitEvent(stream, last_finished_.get(), 0);
  }
}

void FlightRecorder::before_submission(CUstream stream, Submission submission) {
  // With room for all of a small program's memory, pages that do not change are never written.
  constexpr std::uint64_t most_kept_for_speed = gib;
  const std::uint64_t bytes =
      std::max(paged_size_of(submission.memory),
               submission.program_memory
                   ? std::min(submission.program_memory->paged_size, most_kept_for_speed)
                   : 0);
  if (mirror_.should_grow(bytes)) {
    if (!wait()) {
      return;
    }
    mirror_.resize(bytes);
  }
  hold_back(stream);
  last_stream_ = stream;
  if (watchdog_.valid()) {
    submission.finished = std::make_shared<Owned<CUevent>>(make_event(CU_EVENT_DISABLE_TIMING));
  }

  std::unique_lock lock(mutex_);
  for (; !pending_.empty() && first_pending_ < mirror_.started(); ++first_pending_) {
    pending_.pop_front();
  }
  const std::uint64_t number = first_pending_ + pending_.size();
  const Submission& added = pending_.emplace_back(std::move(submission));
  lock.unlock();
  mirror_.copy_in_stream(stream, number, added.memory);
}

void FlightRecorder::after_submission(CUstream stream) {
  driver().cuEventRecord.attempt(last_finished_.get(), stream);
  if (!pending_.empty() && pending_.back().finished) {
    driver().cuEventRecord.attempt(pending_.back().finished->get(), stream);
    const std::lock_guard lock(mutex_);
    last_issued_ = first_pending_ + pending_.size() - 1;
  }
}

const Submission* FlightRecorder::running_submission() const {
  const std::uint64_t place = mirror_.started() - first_pending_;
  return place < pending_.size() ? &pending_[place] : nullptr;
}

void FlightRecorder::record(const Finding& fault) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(has_recorded_, true)) {
    return;
  }
  const Submission* running = running_submission();
  try {
    if (running && running->is_chosen()) {
      write_snapshot(*running, fault);
    } else {
      snapshots_.note_omission(fmt::format("{} went wrong, and was not among those recorded: {}",
                                           describe_submission(running), fault.message));
    }
  } catch (const Error& error) {
    snapshots_.give_up(fmt::format("{} went wrong ({}), and could not be saved: {}",
                                   describe_submission(running), fault.message, error.what()));
  }
  snapshots_.stop_for(fault);
}

void FlightRecorder::write_snapshot(const Submission& submission, const Finding& fault) {
  snapshots_.announce_failure(device_);
  SnapshotWriter& writer = snapshots_.writer(device_);
  const Suspects suspects = submission.read_from(mirror_, writer, fault);
  if (suspects.points_to_unsaved_memory) {
    writer.add_note(
        "its memory may hold pointers to allocations that were not saved; if the kernel follows "
        "them, capture with --all-memory");
  }
  Culprit culprit = find_culprit(suspects, [&] {
    const double timeout = snapshots_.settings().timeout_seconds;
    return open_gpu(device_,
                    {.timeout_seconds =
                         fault.kind == FindingKind::Hang ? std::optional(timeout) : std::nullopt});
  });
  if (!culprit.doubt.empty()) {
    snapshots_.note_omission(fmt::format("{} was the last to start, but {}",
                                         describe_submission(&submission), culprit.doubt));
  }
  Provenance& last = culprit.launches.back().provenance;
  last.log = log_.lines_up_to(*last.sequence);
  for (const RecordedLaunch& each : culprit.launches) {
    writer.add_launch(each.launch, each.provenance);
    writer.add_outcome(each.launch, *each.outcome);
  }
}

/// One that has ended stays the last to have started while the next waits for the host.
bool FlightRecorder::is_running(std::uint64_t number) {
  std::unique_lock lock(mutex_);
  const Submission* submission = running_submission();
  if (submission == nullptr || number > last_issued_) {
    return submission != nullptr;
  }
  const auto finished = submission->finished;
  lock.unlock();
  return driver().cuEventQuery.attempt(finished->get()) == CUDA_ERROR_NOT_READY;
}

void FlightRecorder::watch_for_hangs(double seconds) {
  using Clock = std::chrono::steady_clock;
  const RelaxedCapture relaxed;
  std::uint64_t running = 0;
  for (Clock::time_point since = Clock::now(); !snapshots_.has_stopped() && !abandoned_;
       std::this_thread::sleep_for(std::chrono::milliseconds(50))) {
    const std::uint64_t before = std::exchange(running, mirror_.started());
    if (running != before || !is_running(running)) {
      since = Clock::now();
    } else if (std::chrono::duration<double>(Clock::now() - since).count() > seconds) {
      record(hang_after(seconds));
    }
  }
}

}  // namespace ptxstep
