#include "capture/inject/capture_session.hpp"

#include <algorithm>

#include <unistd.h>

#include "capture/inject/nvtx_ranges.hpp"
#include "harness/model/kernel_name.hpp"

namespace ptxstep {
namespace {

CUcontext current_context() {
  CUcontext context = nullptr;
  driver().cuCtxGetCurrent.attempt(&context);
  return context;
}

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

CaptureSession::CaptureSession(const fs::path& control_folder)
    : snapshots_(control_folder),
      filter_(snapshots_.settings().kernel_pattern),
      code_(control_folder),
      graphs_({.plan =
                   [this](const LaunchCall& call) {
                     return plan(call, kernel_of(call.function), current_context());
                   },
               .find_allocation =
                   [this](DeviceAddress address) {
                     const Allocation* found = addresses_.find(address, current_gpu());
                     return found ? std::optional(*found) : std::nullopt;
                   },
               .add_image = [this](CUmodule module,
                                   const void* image) { code_.add_image(module, image, {}); }}) {}

bool CaptureSession::is_in_flight_mode() const {
  const CaptureSettings& settings = snapshots_.settings();
  return settings.triggers.any() && !settings.triggers.nan && settings.history == 0;
}

void CaptureSession::on_fault(const Finding& fault) {
  // A thread can wait for another GPU than its current one.
  auto flight = flights_.find(current_context());
  if (flight == flights_.end() || !flight->second->has_faulted()) {
    const auto other =
        std::ranges::find_if(flights_, [](const auto& each) { return each.second->has_faulted(); });
    flight = other == flights_.end() ? flight : other;
  }
  if (flight != flights_.end()) {
    flight->second->record(fault);
    return;
  }
  snapshots_.note_omission(fmt::format(
      "work that was not recorded faulted, and recording ended there: {}", fault.message));
  snapshots_.stop();
}

void CaptureSession::wait_for_flights(std::optional<CUdevice> device) {
  for (const auto& [context, flight] : flights_) {
    if (!device || flight->device() == *device) {
      flight->wait();
    }
  }
}

void CaptureSession::finish() {
  wait_for_flights();
  snapshots_.control().post(CaptureEventKind::Landed, std::to_string(::getpid()));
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

void CaptureSession::add_import(std::uint64_t address) {
  if (const auto allocation = allocation_at({address}, current_gpu())) {
    add_allocation(address, allocation->end() - DeviceAddress{address});
  }
}

void CaptureSession::add_upload(DeviceAddress address, const void* source, std::uint64_t size) {
  if (is_in_flight_mode() && current_context() &&
      is_host_memory({reinterpret_cast<std::uint64_t>(source)})) {
    addresses_.add_upload(address, {static_cast<const std::byte*>(source), size}, current_gpu());
  }
}

void CaptureSession::remove_allocations(std::uint64_t address, std::uint64_t size,
                                        std::optional<CUstream> stream) {
  // Only GPUs whose mirrors use it are waited for: others may be waiting for this thread.
  const auto is_going = [&](const Allocation& allocation) {
    return allocation.address.value < address + size && address < allocation.end().value;
  };
  for (const auto& [context, flight] : flights_) {
    if ((stream && is_being_captured(*stream)) || !flight->may_read(is_going)) {
      continue;
    }
    if (stream) {
      flight->hold_back(*stream);
    } else {
      flight->wait();
    }
  }
  addresses_.remove_allocations(address, size);
  log_.add_free({address});
}

void CaptureSession::add_transfer(const Transfer& transfer) {
  if (!recorders_.empty() && transfers_.size() < most_transfers) {
    transfers_.push_back(transfer);
  }
}

void CaptureSession::unload_code(const void* handle) {
  // The mirror may still be about to read the module's variables.
  for (const auto& [context, flight] : flights_) {
    if (flight->may_read(
            [](const Allocation& each) { return each.kind == MemoryKind::DeviceVariable; })) {
      flight->wait();
    }
  }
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

PlannedLaunch CaptureSession::plan(const LaunchCall& call, KnownKernel& kernel, CUcontext context) {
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

bool CaptureSession::count_launch(const KnownKernel& kernel, const LaunchShape& shape) {
  const CaptureSettings& settings = snapshots_.settings();
  if (settings.triggers.any()) {
    log_.add_launch(launches_seen_, kernel.name, shape.grid, shape.block);
  }
  ++launches_seen_;
  return kernel.matches && (settings.nvtx_range.empty() || is_in_chosen_nvtx_range()) &&
         (!settings.profiler_range || is_profiling_) &&
         settings.launches.contains(launches_matched_++);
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
  KnownKernel& kernel = kernel_of(call.function);
  const std::uint64_t sequence = launches_seen_;
  const bool is_chosen = count_launch(kernel, call.shape);
  if (!is_chosen && !is_in_flight_mode()) {
    return false;
  }
  const CallScope scope(call.stream);
  std::vector<PlannedLaunch> launches{{.name = kernel.name, .is_chosen = false}};
  try {
    if (is_chosen) {
      launches.front() = plan(call, kernel, scope.context());
    }
  } catch (const UnsupportedError& error) {
    snapshots_.note_omission(fmt::format("launches of {} were not recorded: {}",
                                         display_name(*kernel.name), error.what()));
  }
  launches.front().sequence = sequence;
  return submit(std::move(launches), call.stream, scope.context());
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
    step.sequence = launches_seen_;
    step.is_chosen = count_launch(kernel_of(step.function), step.shape);
  }
  return submit(std::move(steps), stream, scope.context());
}

bool CaptureSession::submit(std::vector<PlannedLaunch> launches, CUstream stream,
                            CUcontext context) {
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

bool CaptureSession::fly(std::vector<PlannedLaunch> launches, CUstream stream, CUcontext context,
                         CUdevice device) {
  Submission submission{.launches = std::move(launches)};
  if (submission.is_chosen()) {
    submission.call_site = call_sites_.here();
    submission.stack_bytes = raised_stack_limit();
    submission.choose_memory(addresses_, device, snapshots_.settings().all_memory);
  }
  remark_on_streams(device, stream);
  if (!flights_.contains(context)) {
    flights_.emplace(context, new FlightRecorder(device, snapshots_, log_));
    snapshots_.control().post(CaptureEventKind::TookOff, std::to_string(::getpid()));
  }
  current_flight_ = flights_.at(context);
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
      [this] { return log_.lines_up_to(current_sequence_); },
      [this](const std::string& text) { snapshots_.warn(text); });
  return true;
}

const Launch& CaptureSession::begin_recording(const PlannedLaunch& planned) {
  Launch launch = planned.to_launch();
  launch.stack_bytes = raised_stack_limit();

  current_sequence_ = planned.sequence;
  Provenance provenance{planned.sequence, planned.graph_node, call_sites_.here()->frames()};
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
    snapshots_.announce_failure(current_device_);
    snapshots_.stop_for(*trigger);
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
        // The host may be filling what a copy reads.
        if (!step.only_writes || (*step.only_writes - buffer.address) < buffer.size()) {
          originals.try_emplace(buffer.address, buffer);
        }
      }
      // What is not saved could not be put back.
      const bool started =
          launch.gaps.empty() && launch_kernel(step.function, launch.shape, launch.parameter_bytes,
                                               launch.parameters, current_stream_) == CUDA_SUCCESS;
      if (!started) {
        snapshots_.note_omission(
            fmt::format("a graph was recorded only in part: {} {}", display_name(*step.name),
                        launch.gaps.empty() ? "would not run outside it"
                                            : "may change " + launch.gaps.front()));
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
