#include "capture/guest/live_recorder.hpp"

#include <algorithm>

#include "capture/guest/submission.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {
namespace {

/// How long the guest holds the program back for work that the GPU could run concurrently.
constexpr double patience_seconds = 1;

/// A kernel that fills the GPU and never ends would keep the guest's kernels from running.
constexpr double longest_read_seconds = 20;

constexpr const char* overlap_gap = "what other work on the GPU wrote while it ran";

/// Whether a query's `result` says that the work has ended. Throws DriverError if the work failed.
bool has_ended(CUresult result) {
  if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY) {
    throw DriverError("waiting for the GPU", result);
  }
  return result == CUDA_SUCCESS;
}

MemoryReader::Copier copier_for(std::optional<DriverTexture> array) {
  if (!array) {
    throw DriverError("reading an array that was destroyed", CUDA_ERROR_INVALID_HANDLE);
  }
  return [array = std::move(*array)](CUdeviceptr to, CUdeviceptr from, std::size_t length,
                                     CUstream stream) {
    const std::uint64_t offset = from - array.texture.address.value;
    copy_texels(array, {offset, offset + length}, ArrayCopy::FromArray, to, stream);
  };
}

}  // namespace

struct LiveRecorder::Tools {
  explicit Tools(const File& file) : window(file), reader(window.bytes(), longest_read_seconds) {}

  PageWindow window;
  MemoryReader reader;
  CopyKernel copier;
  Owned<CUevent> context_idle = make_event(CU_EVENT_DISABLE_TIMING);
  /// Whether a wait for `context_idle` has already timed out.
  std::atomic<bool> is_known_busy = false;
};

struct LiveRecorder::OpenLaunch {
  std::uint64_t id = 0;
  std::uint64_t sequence = 0;
  std::shared_ptr<GpuStream> stream;

  // The recorder's lock guards these.
  std::optional<GuestClock::time_point> started;  ///< Unset while memory is being saved.
  std::shared_ptr<const Owned<CUevent>> ended;    ///< Set once the launch is left open.
  bool is_overlapped = false;
  bool may_wait = false;  ///< The launch reaches memory that the host or another process can write.
  bool is_excused = false;  ///< Not a hang, since it may be waiting for another process.

  bool has_run_for(double seconds) const { return started && seconds_since(*started) > seconds; }
};

LiveRecorder::LiveRecorder(const Watch& watch, SupervisorLink& link, const File& window,
                           Streams& streams, MemoryMap& memory, const TextureRegistry& textures,
                           const EventLog& log, Events events)
    : watch_(watch),
      link_(link),
      window_(window),
      streams_(streams),
      memory_(memory),
      textures_(textures),
      log_(log),
      events_(std::move(events)) {}

LiveRecorder::~LiveRecorder() = default;

LiveRecorder::Tools& LiveRecorder::tools_for(const GpuContext& context) {
  if (const std::lock_guard lock(mutex_); tools_.contains(&context)) {
    return *tools_.at(&context);
  }
  const RelaxedCapture relaxed;
  const ContextScope scope(context.handle);
  const std::lock_guard one_at_a_time(reading_);
  std::unique_lock lock(mutex_);
  if (!tools_.contains(&context)) {
    lock.unlock();
    auto made = std::make_unique<Tools>(window_);
    lock.lock();
    tools_[&context] = std::move(made);
  }
  return *tools_.at(&context);
}

void LiveRecorder::prepare(const GpuContext& context) { tools_for(context); }

double LiveRecorder::long_patience() const {
  // A kernel may be waiting for the program's next step, which must come before the hang timeout.
  return watch_.triggers.hang ? watch_.timeout_seconds / 2 : watch_.timeout_seconds;
}

bool LiveRecorder::drain_stream(const GpuStream& stream) {
  bool follows_open_launch = false;
  wait_for_turn(&stream, false, [&] {
    follows_open_launch = std::ranges::any_of(
        open_, [&](const auto& launch) { return stream.follows(*launch->stream); });
  });
  // The launch would wait for the stream anyway, so this delays only a program that has yet to
  // unblock the stream.
  double seconds = may_wait_for_host_ ? patience_seconds : long_patience();
  seconds = follows_open_launch || stuck_stream_ == &stream ? 0 : seconds;
  const bool is_drained = poll_for(seconds, [&] {
    collect();
    return has_ended(driver().cuStreamQuery.attempt(stream.handle));
  });
  stuck_stream_ = is_drained ? nullptr : &stream;
  return is_drained;
}

bool LiveRecorder::drain_context(const GpuStream& stream) {
  Tools& tools = tools_for(*stream.context);
  const auto is_idle = [&] {
    return has_ended(driver().cuEventQuery.attempt(tools.context_idle.get()));
  };
  if (tools.is_known_busy && !is_idle()) {
    return false;
  }
  auto pinned = streams_.pin();
  const bool can_ask = !streams_.has_captures() &&
                       driver().record_context_event.attempt(
                           stream.context->handle, tools.context_idle.get()) == CUDA_SUCCESS;
  pinned.unlock();
  if (!can_ask) {
    driver().cuEventRecord.attempt(tools.context_idle.get(), stream.handle);
  }
  tools.is_known_busy = !poll_for(patience_seconds, is_idle);
  return !tools.is_known_busy;
}

void LiveRecorder::wait_for_turn(const GpuStream* stream, bool adds_work,
                                 const std::function<void()>& proceed) {
  const auto must_wait_for = [&](const std::shared_ptr<OpenLaunch>& launch) {
    const bool follows_it = stream == nullptr || stream->follows(*launch->stream);
    return !launch->has_run_for(follows_it && !launch->may_wait
                                    ? long_patience()
                                    : std::min(patience_seconds, long_patience()));
  };
  poll_for(std::numeric_limits<double>::infinity(), [&] {
    collect();
    const std::lock_guard lock(mutex_);
    if (std::ranges::any_of(open_, must_wait_for)) {
      return false;
    }
    for (const auto& launch : open_) {
      launch->is_overlapped = launch->is_overlapped || adds_work;
    }
    proceed();
    return true;
  });
}

void LiveRecorder::begin_other_work(const GpuStream* stream) {
  wait_for_turn(stream, true, [&] { ++other_calls_; });
}

bool LiveRecorder::try_to_begin_other_work() {
  const std::lock_guard lock(mutex_);
  other_calls_ += open_.empty() ? 1 : 0;
  return open_.empty();
}

void LiveRecorder::end_other_work() {
  const std::lock_guard lock(mutex_);
  --other_calls_;
}

bool LiveRecorder::has_other_calls() {
  const std::lock_guard lock(mutex_);
  return other_calls_ != 0;
}

void LiveRecorder::add_transfers(const std::vector<Transfer>& transfers) {
  const std::lock_guard lock(mutex_);
  const std::size_t room = next_id_ == 1 ? 0 : max_transfers - transfers_.size();
  std::copy_n(transfers.begin(), std::min(room, transfers.size()), std::back_inserter(transfers_));
}

void LiveRecorder::serve_read(const Json& ask, const Channel& channel, const GpuContext& context) {
  Tools& tools = tools_for(context);
  const DeviceAddress address{ask.at("address")};
  const std::uint64_t size = ask.at("size");
  const bool is_followed = !ask.contains("once");
  if (is_followed && ask.at("is_first")) {
    fingerprints_.erase(fingerprints_.lower_bound({context.device, address}),
                        fingerprints_.lower_bound({context.device, address + size}));
  }
  // The driver will not copy a graph's memory outside the graph, nor several variables at once. Its
  // copy can also queue behind one of the program's copies that is waiting for a kernel.
  const bool needs_kernel = ask.at("source") == MemorySource::GraphScratch ||
                            ask.at("source") == MemorySource::Variable || has_other_calls();
  const MemoryReader::Copier by_kernel = [&](CUdeviceptr to, CUdeviceptr from, std::size_t length,
                                             CUstream stream) {
    const BackedUpRange range{{from}, length};
    has_ended(tools.copier.copy(to, {&range, 1}, stream, {}));
  };
  const PageSink offer = [&](std::span<const PageView> pages) { offer_pages(channel, pages); };
  try {
    PageFingerprints none;
    if (ask.at("source") == MemorySource::Array) {
      tools.reader.read_all(address, size, offer, copier_for(textures_.array_holding(address)));
    } else {
      tools.reader.read_changed(address, size,
                                is_followed ? fingerprints_[{context.device, address}] : none,
                                offer, needs_kernel ? by_kernel : MemoryReader::Copier());
    }
    channel.send(Json::object());
  } catch (const DriverError& error) {
    channel.send({{"refused", error.what()}});
  }
}

Json LiveRecorder::exchange(Json request, const GpuContext& context) {
  const RelaxedCapture relaxed;
  const ContextScope scope(context.handle);
  const std::lock_guard lock(reading_);
  request["device"] = context.device;
  request["gpu"] = context.info;
  request["allocations"] = memory_.take_changes();
  return link_
      .call(request,
            [&](const Json& ask, const Channel& channel) { serve_read(ask, channel, context); })
      .header;
}

void LiveRecorder::forget(const std::shared_ptr<OpenLaunch>& launch) {
  const std::lock_guard lock(mutex_);
  open_.remove(launch);
  open_count_ = open_.size();
}

std::shared_ptr<LiveRecorder::OpenLaunch> LiveRecorder::begin(
    const std::shared_ptr<GpuStream>& stream, LaunchDescription launch) {
  const RelaxedCapture relaxed;
  if (!drain_stream(*stream)) {
    link_.tell({{"op", "omission"},
                {"text", fmt::format("a launch of {} was not recorded: its stream was still "
                                     "waiting, perhaps for the program's next step",
                                     display_name(launch.kernel))}});
    return nullptr;
  }
  auto open = std::make_shared<OpenLaunch>();
  open->sequence = launch.provenance.sequence.value_or(0);
  open->stream = stream;
  bool is_alone = true;
  wait_for_turn(stream.get(), true, [&] {
    is_alone = open_.empty();
    open->id = next_id_++;
    open_.push_back(open);
    open_count_ = open_.size();
  });
  try {
    is_alone = is_alone && poll_for(patience_seconds, [&] { return !has_other_calls(); });
    if (!is_alone || !drain_context(*stream)) {
      launch.gaps.emplace_back(overlap_gap);
    }
    if (const std::lock_guard lock(mutex_); launch.is_chosen) {
      launch.provenance.transfers = std::exchange(transfers_, {});
    }
    const Json reply = exchange({{"op", "before"},
                                 {"id", open->id},
                                 {"launch", launch},
                                 {"pools", pools_for({&launch, 1})},
                                 {"stream", std::bit_cast<std::uint64_t>(stream.get())}},
                                *stream->context);
    events_.on_reply(reply);
    if (!reply.contains("is_recorded")) {
      forget(open);
      return nullptr;
    }
    const std::lock_guard lock(mutex_);
    open->may_wait = reply.at("may_wait");
  } catch (...) {
    forget(open);
    throw;
  }
  const std::lock_guard lock(mutex_);
  open->started = GuestClock::now();
  return open;
}

void LiveRecorder::finish(const std::shared_ptr<OpenLaunch>& launch, bool has_run,
                          const std::optional<Finding>& fault) {
  Json request{{"op", "after"}, {"id", launch->id}, {"has_run", has_run}};
  std::unique_lock lock(mutex_);
  // Other work must wait again, since memory is about to be read.
  const auto started = std::exchange(launch->started, {});
  if (!started) {
    return;
  }
  if (launch->is_overlapped) {
    request["gap"] = overlap_gap;
  }
  lock.unlock();
  set_if_present(request, "fault", fault);
  try {
    Json reply = exchange(request, *launch->stream->context);
    if (reply.contains("wants_log")) {
      reply = link_
                  .call({{"op", "log"},
                         {"device", launch->stream->context->device},
                         {"lines", log_.lines_up_to(launch->sequence)}})
                  .header;
    }
    if (reply.contains("keep_waiting")) {
      lock.lock();
      launch->started = started;
      launch->is_excused = true;
      return;
    }
    events_.on_reply(reply);
  } catch (...) {
    forget(launch);
    throw;
  }
  forget(launch);
}

void LiveRecorder::end(const std::shared_ptr<OpenLaunch>& launch, CUresult result) {
  const RelaxedCapture relaxed;
  const GpuStream& stream = *launch->stream;
  // A quick kernel can fault before its launch call returns, and the call then reports that fault.
  if (result != CUDA_SUCCESS) {
    finish(launch, fault_from(result).has_value(), fault_from(result));
    return;
  }
  const double seconds = std::min(patience_seconds, long_patience());
  if (poll_for(seconds, [&] {
        result = driver().cuStreamQuery.attempt(stream.handle);
        return result != CUDA_ERROR_NOT_READY;
      })) {
    finish(launch, true, fault_from(result));
    return;
  }
  const ContextScope scope(stream.naming_context ? stream.naming_context : stream.context->handle);
  auto ended = std::make_shared<const Owned<CUevent>>(make_event(CU_EVENT_DISABLE_TIMING));
  driver().cuEventRecord(ended->get(), stream.handle);
  events_.on_left_open();
  const std::lock_guard lock(mutex_);
  launch->ended = std::move(ended);
}

void LiveRecorder::collect() {
  if (!has_open_launches()) {
    return;
  }
  std::unique_lock lock(mutex_);
  std::vector<std::pair<std::shared_ptr<OpenLaunch>, bool>> left_open;
  for (const auto& launch : open_) {
    if (launch->ended && launch->started) {
      left_open.emplace_back(launch, watch_.triggers.hang && !launch->is_excused &&
                                         launch->has_run_for(watch_.timeout_seconds));
    }
  }
  lock.unlock();
  for (const auto& [launch, is_overdue] : left_open) {
    const RelaxedCapture relaxed;
    auto pinned = streams_.pin();
    if (launch->stream->context->is_gone) {
      continue;
    }
    const CUresult result = driver().cuEventQuery.attempt(launch->ended->get());
    pinned.unlock();
    if (result != CUDA_ERROR_NOT_READY) {
      finish(launch, true, fault_from(result));
    } else if (is_overdue) {
      finish(launch, true, hang_after(watch_.timeout_seconds));
    }
  }
}

}  // namespace ptxstep
