#include "capture/inject/capture_session.hpp"

#include <algorithm>
#include <csignal>

#include "capture/inject/nvtx_ranges.hpp"
#include "harness/model/kernel_name.hpp"

namespace ptxstep {
namespace {

/// The driver's state for our own calls: the stream's context, and no effect on graph captures.
class CallScope {
 public:
  explicit CallScope(CUstream stream) {
    driver().cuStreamGetCtx(stream, &context_);
    driver().cuCtxPushCurrent(context_);
    driver().cuThreadExchangeStreamCaptureMode.attempt(&mode_);
  }
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;
  ~CallScope() {
    driver().cuThreadExchangeStreamCaptureMode.attempt(&mode_);
    driver().cuCtxPopCurrent.attempt(&context_);
  }

  CUcontext context() const { return context_; }

 private:
  CUcontext context_ = nullptr;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

CUdevice current_gpu() {
  CUdevice device = 0;
  driver().cuCtxGetDevice(&device);
  return device;
}

/// The program's limit on each thread's stack, or 0 if it is the default.
std::uint32_t raised_stack_limit() {
  constexpr std::size_t default_bytes = 1024;
  std::size_t bytes = 0;
  driver().cuCtxGetLimit(&bytes, CU_LIMIT_STACK_SIZE);
  return static_cast<std::uint32_t>(bytes > default_bytes ? bytes : 0);
}

}  // namespace

bool& is_own_driver_call() {
  static thread_local bool is_own = false;
  return is_own;
}

CaptureSession::CaptureSession(const fs::path& control_folder)
    : snapshots_(control_folder),
      filter_(snapshots_.settings().kernel_pattern),
      code_(control_folder),
      graphs_(
          {.plan = [this](const LaunchCall& call) { return plan(call); },
           .find_allocation =
               [this](DeviceAddress address) { return addresses_.find(address, current_gpu()); },
           .add_image = [this](CUmodule module,
                               const void* image) { code_.add_image(module, image, {}); }}) {}

bool CaptureSession::is_in_flight_mode() const {
  const CaptureSettings& settings = snapshots_.settings();
  return settings.triggers.any() && !settings.triggers.nan && settings.history == 0;
}

void CaptureSession::on_fault(const Finding& fault) {
  CUcontext context = nullptr;
  driver().cuCtxGetCurrent.attempt(&context);
  if (const auto flight = flights_.find(context); flight != flights_.end()) {
    flight->second->record(fault);
    return;
  }
  snapshots_.note_omission(fmt::format(
      "work that was not recorded faulted, and recording ended there: {}", fault.message));
  snapshots_.stop();
}

void CaptureSession::wait_for_flights() {
  for (const auto& [context, flight] : flights_) {
    flight->wait();
  }
}

void CaptureSession::before_allocation(std::uint64_t size) {
  std::size_t available = 0;
  std::size_t total = 0;
  constexpr std::uint64_t margin = 256 * mib;
  if (!flights_.empty() && stream_captures_ == 0 &&
      driver().cuMemGetInfo.attempt(&available, &total) == CUDA_SUCCESS &&
      available < size + margin) {
    for (const auto& [context, flight] : flights_) {
      flight->release_memory();
    }
  }
}

void CaptureSession::add_allocation(std::uint64_t address, std::uint64_t size) {
  addresses_.add_allocation(address, size);
  log_.add_allocation({address}, size);
}

void CaptureSession::remove_allocations(std::uint64_t address, std::uint64_t size) {
  addresses_.remove_allocations(address, size);
  log_.add_free({address});
}

void CaptureSession::add_transfer(const Transfer& transfer) {
  // Beyond this a chained replay goes by the recorded contents alone.
  constexpr std::size_t most_transfers = 4096;
  if (!recorders_.empty() && transfers_.size() < most_transfers) {
    transfers_.push_back(transfer);
  }
}

void CaptureSession::unload_code(const void* handle) {
  // The mirror may still be about to read the module's variables.
  wait_for_flights();
  code_.remove(handle);
  // The driver may give the same handles to other kernels.
  kernels_.clear();
}

void CaptureSession::forget_context(CUcontext context) {
  // Its resources go with the context, and the driver must not be called while that happens.
  static auto* const abandoned = new std::vector<decltype(readers_)::node_type>;
  abandoned->push_back(readers_.extract(context));
  if (const auto flight = flights_.extract(context)) {
    flight.mapped()->abandon();
  }
  graphs_.forget_context(context);
  addresses_.forget_details();
  kernels_.clear();
}

CaptureSession::KnownKernel& CaptureSession::kernel_of(CUfunction function) {
  auto found = kernels_.find(function);
  if (found == kernels_.end()) {
    const auto name = std::make_shared<const std::string>(CodeRegistry::name_of(function));
    found = kernels_.emplace(function, KnownKernel{name, filter_.matches(*name)}).first;
    snapshots_.control().post(CaptureEventKind::Kernel, *name);
  }
  return found->second;
}

PlannedLaunch CaptureSession::plan(const LaunchCall& call) {
  KnownKernel& kernel = kernel_of(call.function);
  CUcontext context = nullptr;
  driver().cuCtxGetCurrent(&context);
  std::shared_ptr<const KernelCode>& code = kernel.codes[context];
  if (!code) {
    const DeviceInfo gpu = describe_gpu(current_gpu());
    snapshots_.add_device(current_gpu(), gpu);
    code = std::make_shared<const KernelCode>(
        code_.resolve(call.function, *kernel.name, gpu.architecture));
    for (const Allocation& variable : code->variables) {
      addresses_.add_stretch(variable.address.value, variable.size);
    }
  }
  PlannedLaunch planned{call.function, kernel.name, code, call.shape,
                        call.parameter_bytes(code->parameters)};
  planned.gaps = unsaved_.gaps_of(planned);
  return planned;
}

void CaptureSession::count_launch(PlannedLaunch& launch) {
  const CaptureSettings& settings = snapshots_.settings();
  launch.sequence = launches_seen_++;
  launch.is_chosen = kernel_of(launch.function).matches &&
                     (settings.nvtx_range.empty() || is_in_chosen_nvtx_range()) &&
                     (!settings.profiler_range || is_profiling_) &&
                     settings.launches.contains(launches_matched_++);
  if (settings.triggers.any()) {
    log_.add_launch(launch.sequence, launch.name, launch.shape.grid, launch.shape.block);
  }
}

bool CaptureSession::is_being_captured(CUstream stream) const {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return stream_captures_ != 0 &&
         (driver().cuStreamIsCapturing.attempt(stream, &status) != CUDA_SUCCESS ||
          status != CU_STREAM_CAPTURE_STATUS_NONE);
}

bool CaptureSession::enter_launch(const LaunchCall& call) {
  if (call.function == nullptr) {
    return false;
  }
  // Such a call only adds a node to a graph, or fails.
  if (is_being_captured(call.stream)) {
    code_.add_function_of(call.function);
    return false;
  }
  PlannedLaunch counted{
      .function = call.function, .name = kernel_of(call.function).name, .shape = call.shape};
  count_launch(counted);
  if (!counted.is_chosen && !is_in_flight_mode()) {
    return false;
  }
  const CallScope scope(call.stream);
  try {
    if (counted.is_chosen) {
      PlannedLaunch whole = plan(call);
      whole.sequence = counted.sequence;
      counted = std::move(whole);
    }
  } catch (const UnsupportedError& error) {
    snapshots_.note_omission(fmt::format("launches of {} were not recorded: {}",
                                         display_name(*counted.name), error.what()));
    counted.is_chosen = false;
  }
  return submit({std::move(counted)}, call.stream);
}

bool CaptureSession::enter_graph_launch(CUgraphExec graph, CUstream stream) {
  if (is_being_captured(stream)) {
    return false;
  }
  const CallScope scope(stream);
  std::vector<PlannedLaunch> steps;
  try {
    steps = graphs_.steps_of(graph);
  } catch (const UnsupportedError& error) {
    snapshots_.note_omission(
        fmt::format("the launches of a graph were not recorded: {}", error.what()));
  }
  for (PlannedLaunch& step : steps) {
    count_launch(step);
  }
  return submit(std::move(steps), stream);
}

bool CaptureSession::submit(std::vector<PlannedLaunch> launches, CUstream stream) {
  CUcontext context = nullptr;
  driver().cuCtxGetCurrent(&context);
  current_device_ = current_gpu();
  current_stream_ = stream;
  const bool is_known_to_be_wrong = snapshots_.settings().triggers.fault &&
                                    std::ranges::any_of(launches, [](const PlannedLaunch& launch) {
                                      return launch.is_chosen && !launch.findings.empty();
                                    });
  if (is_in_flight_mode() && !is_known_to_be_wrong) {
    return fly(std::move(launches), stream, context, current_device_);
  }
  if (std::ranges::none_of(launches, &PlannedLaunch::is_chosen) ||
      !begin_waiting(stream, context, current_device_)) {
    return false;
  }
  if (launches.front().graph_node) {
    rehearse_graph(launches);
    return false;
  }
  begin_recording(launches.front());
  return true;
}

void CaptureSession::remark_on_streams(CUdevice device, CUstream stream) {
  auto& seen = recorded_streams_[device];
  if (seen.size() < 2) {
    seen.emplace(stream == CU_STREAM_LEGACY ? nullptr : stream,
                 stream == CU_STREAM_PER_THREAD ? std::this_thread::get_id() : std::thread::id());
    if (seen.size() == 2) {
      snapshots_.add_remark(
          "the program launched on several streams, which capture ran one at a time; a race "
          "between them may not show");
    }
  }
}

FlightRecorder& CaptureSession::flight_recorder(CUcontext context, CUdevice device) {
  if (const auto found = flights_.find(context); found != flights_.end()) {
    return *found->second;
  }
  auto* flight = new FlightRecorder(device, snapshots_, log_);
  flights_[context] = flight;
  if (snapshots_.settings().triggers.hang) {
    std::thread([this, flight] {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, nullptr);
      is_own_driver_call() = true;
      try {
        flight->watch_for_hangs(snapshots_.settings().timeout_seconds);
      } catch (const std::exception& error) {
        snapshots_.give_up(error.what());
      }
    }).detach();
  }
  return *flight;
}

bool CaptureSession::fly(std::vector<PlannedLaunch> launches, CUstream stream, CUcontext context,
                         CUdevice device) {
  Submission submission{.launches = std::move(launches)};
  if (std::ranges::any_of(submission.launches, &PlannedLaunch::is_chosen)) {
    submission.call_site = CallSite::here();
    submission.stack_bytes = raised_stack_limit();
    submission.other_memory = addresses_.all(device);
    submission.memory =
        memory_to_mirror(submission, addresses_, device, snapshots_.settings().all_memory);
  }
  remark_on_streams(device, stream);
  current_flight_ = &flight_recorder(context, device);
  current_flight_->before_submission(stream, std::move(submission));
  return true;
}

bool CaptureSession::begin_waiting(CUstream stream, CUcontext context, CUdevice device) {
  const CaptureSettings& settings = snapshots_.settings();
  const Waiting waiting{stream, stream_captures_ != 0,
                        settings.triggers.hang ? settings.timeout_seconds : 0};
  if (const auto fault = wait_for_gpu(waiting)) {
    on_fault(*fault);
    return false;
  }
  remark_on_streams(device, stream);
  current_flight_ = nullptr;
  current_guest_.emplace(readers_[context], addresses_, device, waiting);
  recorders_.try_emplace(
      device, [this, device]() -> SnapshotWriter& { return snapshots_.writer(device); }, settings,
      [this] { return log_.lines_up_to(current_sequence_); });
  return true;
}

const Launch& CaptureSession::begin_recording(const PlannedLaunch& planned) {
  Launch launch = planned.to_launch();
  launch.stack_bytes = raised_stack_limit();

  current_sequence_ = planned.sequence;
  Provenance provenance{planned.sequence, planned.graph_node, CallSite::here().frames()};
  if (planned.is_chosen) {
    provenance.transfers = std::exchange(transfers_, {});
  }
  return recorders_.at(current_device_)
      .before_launch(*current_guest_, std::move(launch), planned.code->variables,
                     std::move(provenance), planned.is_chosen);
}

bool CaptureSession::end_recording(bool started, const std::vector<Finding>& findings) {
  const auto trigger =
      recorders_.at(current_device_).after_launch(*current_guest_, started, findings);
  if (trigger) {
    snapshots_.stop_for(current_device_, *trigger);
  }
  return !trigger;
}

/// A graph cannot be stopped between its nodes. So they are run one by one, memory is put back as
/// it was, and then the program's own launch goes ahead.
void CaptureSession::rehearse_graph(const std::vector<PlannedLaunch>& steps) {
  std::map<DeviceAddress, Buffer> originals;
  const auto put_back = [&] {
    for (const auto& [address, buffer] : originals) {
      if (!current_guest_->synchronize()) {
        current_guest_->restore(buffer.address, buffer.contents);
      }
    }
  };
  try {
    for (const PlannedLaunch& step : steps) {
      const Launch& launch = begin_recording(step);
      for (const Buffer& buffer : launch.buffers) {
        originals.try_emplace(buffer.address, buffer);
      }
      const bool started = launch_kernel(step.function, launch.shape, launch.parameter_bytes,
                                         launch.parameters, current_stream_) == CUDA_SUCCESS;
      if (!started) {
        snapshots_.note_omission(
            fmt::format("a graph was recorded only in part: {} would not run outside it",
                        display_name(*step.name)));
      }
      if (!end_recording(started, step.findings) || !started) {
        break;
      }
    }
  } catch (const Error&) {
    put_back();
    throw;
  }
  put_back();
}

void CaptureSession::leave_launch(bool started) {
  if (current_flight_) {
    current_flight_->after_submission(current_stream_);
    return;
  }
  // After a fault every call fails, this one too, and only the wait can say why.
  std::optional<CallScope> scope;
  try {
    scope.emplace(current_stream_);
  } catch (const DriverError& error) {
    if (!fault_from(error.result())) {
      throw;
    }
  }
  end_recording(started, {});
}

}  // namespace ptxstep
