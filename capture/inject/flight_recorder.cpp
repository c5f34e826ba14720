#include "capture/inject/flight_recorder.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/text.hpp"
#include "capture/snapshot/snapshot.hpp"
#include "harness/gpu/gpu_device.hpp"
#include "harness/model/kernel_name.hpp"

namespace ptxstep {
namespace {

Owned<CUevent> make_untimed_event() {
  CUevent event = nullptr;
  driver().cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
  return {event, driver().cuEventDestroy};
}

std::vector<Buffer> as_buffers(const std::vector<Allocation>& allocations) {
  std::vector<Buffer> buffers;
  for (const Allocation& allocation : allocations) {
    std::string name = allocation.symbol.empty() ? fmt::format("buf{}", buffers.size())
                                                 : parse_kernel_name(allocation.symbol).signature;
    if (std::ranges::count(buffers, name, &Buffer::name) != 0) {
      name += fmt::format(".{}", buffers.size());
    }
    buffers.push_back({.name = name,
                       .address = allocation.address,
                       .kind = allocation.kind,
                       .contents = Blob(allocation.size),
                       .symbol = allocation.symbol});
  }
  return buffers;
}

/// The launch over the memory as it stands, leaving out other modules' variables.
Launch launch_over(const PlannedLaunch& planned, const std::vector<Buffer>& memory) {
  Launch launch = planned.to_launch();
  std::ranges::copy_if(memory, std::back_inserter(launch.buffers), [&](const Buffer& buffer) {
    return !buffer.is_variable() ||
           std::ranges::count(planned.code->variables, buffer.address, &Allocation::address) != 0;
  });
  return launch;
}

/// The GPU does not say which node of a graph faulted, nor that it was a kernel at all and not a
/// copy, so the launches are run again in another process until one does.
std::vector<RecordedLaunch> rerun(const Submission& submission, std::vector<Buffer> memory,
                                  Device& device) {
  std::vector<RecordedLaunch> recorded;
  for (const PlannedLaunch& planned : submission.launches) {
    Launch launch = launch_over(planned, memory);
    launch.stack_bytes = submission.stack_bytes;
    std::vector<std::string> notes;
    launch.code = device.adapt(launch.code, notes);
    Outcome outcome = device.run(launch);
    outcome.findings = planned.findings;
    for (const auto& [place, contents] : outcome.changed) {
      std::ranges::find(memory, launch.buffers[place].address, &Buffer::address)->contents =
          contents;
    }
    const bool went_wrong = outcome.fault || !outcome.findings.empty();
    recorded.push_back({std::move(launch),
                        std::move(outcome),
                        {planned.sequence, planned.graph_node, submission.call_site.frames()}});
    if (went_wrong) {
      break;
    }
  }
  return recorded;
}

}  // namespace

std::vector<Allocation> memory_to_mirror(Submission& submission, ProgramAddresses& addresses,
                                         CUdevice device, bool all_memory) {
  std::vector<Allocation> memory;
  const auto add = [&](const Allocation& allocation) {
    const auto overlaps = [&](const Allocation& other) {
      return allocation.address < other.end() && other.address < allocation.end();
    };
    if (std::ranges::none_of(memory, overlaps)) {
      memory.push_back(allocation);
    }
  };
  for (const PlannedLaunch& launch : submission.launches) {
    std::ranges::for_each(launch.code->variables, add);
  }
  for (PlannedLaunch& launch : submission.launches) {
    for (std::size_t at = 0; at + sizeof(DeviceAddress) <= launch.parameter_bytes.size();
         at += sizeof(DeviceAddress)) {
      const auto word = load<std::uint64_t>(launch.parameter_bytes, at);
      auto allocation = addresses.find({word}, device);
      // It may be an end pointer.
      allocation = allocation ? allocation : addresses.find({word - 1}, device);
      if (allocation && allocation->on_another_gpu) {
        launch.gaps.push_back(allocation->as_gap());
      } else if (allocation) {
        add(*allocation);
      }
    }
  }
  if (submission.other_memory) {
    constexpr std::uint64_t little_memory = 32 * mib;
    std::uint64_t total = 0;
    for (const Allocation& allocation : *submission.other_memory) {
      total += align_up(allocation.size, page_size);
    }
    if (all_memory || total <= little_memory) {
      std::ranges::for_each(*submission.other_memory, add);
    }
  }
  return memory;
}

FlightRecorder::FlightRecorder(CUdevice device, SnapshotSet& snapshots, const EventLog& log)
    : device_(device),
      snapshots_(snapshots),
      log_(log),
      mirror_(device),
      last_finished_(make_untimed_event()) {}

bool FlightRecorder::wait() {
  const auto fault = fault_from(driver().cuEventSynchronize.attempt(last_finished_.get()));
  if (fault) {
    record(*fault);
  }
  // The watchdog may be writing a snapshot, which the program must not cut short by ending.
  const std::lock_guard lock(mutex_);
  return !fault;
}

void FlightRecorder::release_memory() {
  if (wait()) {
    const std::lock_guard lock(mutex_);
    first_pending_ += std::exchange(pending_, {}).size();
    mirror_.release();
  }
}

void FlightRecorder::before_submission(CUstream stream, Submission submission) {
  std::uint64_t bytes = 0;
  for (const Allocation& allocation : submission.memory) {
    bytes += align_up(allocation.size, page_size);
  }
  if (mirror_.should_grow(bytes)) {
    if (!wait()) {
      return;
    }
    mirror_.resize(bytes);
  }
  if (last_stream_ && (stream != *last_stream_ || stream == CU_STREAM_PER_THREAD)) {
    driver().cuStreamWaitEvent(stream, last_finished_.get(), 0);
  }
  last_stream_ = stream;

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
}

void FlightRecorder::record(const Finding& fault) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(has_recorded_, true)) {
    return;
  }
  const std::uint64_t number = mirror_.started();
  const Submission* running = number >= first_pending_ && number - first_pending_ < pending_.size()
                                  ? &pending_[number - first_pending_]
                                  : nullptr;
  if (running && !running->launches.empty() &&
      std::ranges::any_of(running->launches, &PlannedLaunch::is_chosen)) {
    write_snapshot(*running, fault);
    snapshots_.stop_for(device_, fault);
    return;
  }
  const bool is_known = running != nullptr && !running->launches.empty();
  snapshots_.note_omission(fmt::format(
      "{} went wrong, and was not among those recorded: {}",
      is_known ? "a launch of " + display_name(*running->launches.front().name) : "work on the GPU",
      fault.message));
  snapshots_.stop();
}

void FlightRecorder::write_snapshot(const Submission& submission, const Finding& fault) {
  SnapshotWriter& writer = snapshots_.writer(device_);
  const AddressMap unsaved(
      as_buffers(submission.other_memory ? *submission.other_memory : std::vector<Allocation>{}));
  std::vector<Buffer> memory = as_buffers(submission.memory);
  const AddressMap saved(memory);
  bool points_elsewhere = false;
  const auto contents = mirror_.read(submission.memory, [&](std::uint64_t index, ByteSpan bytes) {
    for (std::size_t at = 0; at + sizeof(DeviceAddress) <= bytes.size() && !points_elsewhere;
         at += sizeof(DeviceAddress)) {
      const DeviceAddress word{load<std::uint64_t>(bytes, at)};
      points_elsewhere = unsaved.resolve(word) && !saved.resolve(word);
    }
    return writer.store_page(index, bytes);
  });
  std::vector<std::string> gaps;
  for (std::size_t i = 0; i < memory.size(); ++i) {
    memory[i].contents = contents[i].value_or(memory[i].contents);
    if (!contents[i]) {
      gaps.push_back(
          fmt::format("the contents of {}, for which the GPU had no room", memory[i].name));
    }
  }
  if (points_elsewhere) {
    writer.add_note(
        "its memory holds pointers to allocations that were not saved; if the kernel follows them, "
        "capture with --all-memory");
  }

  std::vector<RecordedLaunch> recorded;
  std::string doubt =
      "it did not go wrong when it was run again on the saved inputs, so the cause may be a race, "
      "or a copy that followed it";
  try {
    const std::optional timeout = fault.kind == FindingKind::Hang
                                      ? std::optional(snapshots_.settings().timeout_seconds)
                                      : std::nullopt;
    recorded = gaps.empty()
                   ? rerun(submission, memory, *open_gpu(device_, {.timeout_seconds = timeout}))
                   : recorded;
  } catch (const Error& error) {
    doubt = fmt::format("it could not be run again to confirm that: {}", error.what());
  }
  if (recorded.empty() ||
      (!recorded.back().outcome->fault && recorded.back().outcome->findings.empty())) {
    const PlannedLaunch& first = submission.launches.front();
    recorded = {{launch_over(first, memory),
                 Outcome{.fault = fault},
                 {first.sequence, first.graph_node, submission.call_site.frames()}}};
    std::ranges::copy(gaps, std::back_inserter(recorded.back().launch.gaps));
    snapshots_.note_omission(fmt::format("{} was the last to start{}",
                                         first.graph_node ? "this node's graph" : "this launch",
                                         gaps.empty() ? ", but " + doubt : ""));
  }
  recorded.back().provenance.log = log_.lines_up_to(*recorded.back().provenance.sequence);
  for (const RecordedLaunch& each : recorded) {
    writer.add_launch(each.launch, each.provenance);
    writer.add_outcome(each.launch, *each.outcome);
  }
}

void FlightRecorder::watch_for_hangs(double seconds) {
  using Clock = std::chrono::steady_clock;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  driver().cuThreadExchangeStreamCaptureMode(&mode);
  std::uint64_t running = 0;
  for (Clock::time_point since = Clock::now(); !snapshots_.has_stopped();
       std::this_thread::sleep_for(std::chrono::milliseconds(50))) {
    if (abandoned_) {
      return;
    }
    const bool is_busy =
        driver().cuEventQuery.attempt(last_finished_.get()) == CUDA_ERROR_NOT_READY;
    const std::uint64_t before = std::exchange(running, mirror_.started());
    if (!is_busy || running != before) {
      since = Clock::now();
    } else if (std::chrono::duration<double>(Clock::now() - since).count() > seconds) {
      record(hang_after(seconds));
    }
  }
}

}  // namespace ptxstep
