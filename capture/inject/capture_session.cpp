#include "capture/inject/capture_session.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include "base/text.hpp"
#include "capture/inject/nvtx_ranges.hpp"
#include "capture/record/job.hpp"
#include "harness/model/kernel_name.hpp"

namespace ptxstep {

CaptureSession::CallScope::CallScope(CUstream stream) {
  driver().cuStreamGetCtx(stream, &context_);
  driver().cuCtxPushCurrent(context_);
  driver().cuThreadExchangeStreamCaptureMode.attempt(&mode_);
}

CaptureSession::CallScope::~CallScope() {
  driver().cuThreadExchangeStreamCaptureMode.attempt(&mode_);
  driver().cuCtxPopCurrent.attempt(&context_);
}

CaptureSession::CaptureSession(const fs::path& control_folder)
    : control_(control_folder),
      settings_(control_.read_settings()),
      filter_(settings_.kernel_pattern) {
  // Going past the limit on a file's size would end the program with a signal.
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0) {
    settings_.budget = std::min<std::uint64_t>(settings_.budget, limit.rlim_cur);
  }
  control_.post(CaptureEventKind::Attached, "");
}

void CaptureSession::warn(const std::string& text) {
  if (!warnings_.insert(text).second) {
    return;
  }
  fmt::print(stderr, "ptxstep: warning: {}\n", printable(text));
  control_.post(CaptureEventKind::Warning, text);
}

void CaptureSession::note_omission(const std::string& text) {
  if (warnings_.contains(text)) {
    return;
  }
  warn(text);
  omissions_.push_back(text);
  for (auto& [device, recorder] : recorders_) {
    recorder.writer().add_note(text);
  }
}

void CaptureSession::give_up(std::string_view reason) {
  if (std::exchange(stopped_, true)) {
    return;
  }
  warn(fmt::format("recording has stopped, and the program goes on: {}", reason));
  for (auto& [device, recorder] : recorders_) {
    control_.post(CaptureEventKind::Abandoned, recorder.writer().folder());
  }
}

void CaptureSession::unload_code(const void* handle) {
  code_.remove(handle);
  // The driver may give the same handles to other kernels.
  kernels_.clear();
}

void CaptureSession::forget_context(CUcontext context) {
  // Its resources go with the context, and the driver must not be called while that happens.
  static auto* const abandoned = new std::vector<decltype(readers_)::node_type>;
  abandoned->push_back(readers_.extract(context));
  kernels_.clear();
}

const CaptureSession::KnownKernel& CaptureSession::kernel_of(CUfunction function) {
  auto found = kernels_.find(function);
  if (found == kernels_.end()) {
    const std::string name = CodeRegistry::name_of(function);
    found = kernels_.emplace(function, KnownKernel{name, filter_.matches(name)}).first;
    control_.post(CaptureEventKind::Kernel, name);
  }
  return found->second;
}

bool CaptureSession::is_chosen(const KnownKernel& kernel) {
  return kernel.selected && (settings_.nvtx_range.empty() || is_in_chosen_nvtx_range()) &&
         (!settings_.profiler_range || is_profiling_) &&
         settings_.launches.contains(launches_matched_++);
}

fs::path CaptureSession::claim_folder(CUdevice device) const {
  const auto rank = rank_in_job();
  std::string suffix = rank ? fmt::format(".rank{}", *rank) : "";
  if (!control_.claim("snapshot" + suffix)) {
    suffix += fmt::format(".pid{}.gpu{}", ::getpid(), device);
  }
  return settings_.snapshot.string() + suffix;
}

void CaptureSession::remark_on_streams(CUdevice device, CUstream stream) {
  auto& seen = recorded_streams_[device];
  if (seen.size() < 2) {
    seen.emplace(stream == CU_STREAM_LEGACY ? nullptr : stream,
                 stream == CU_STREAM_PER_THREAD ? std::this_thread::get_id() : std::thread::id());
    if (seen.size() == 2) {
      recorder_for(device).writer().add_remark(
          "the program launched on several streams, which capture ran one at a time; a race "
          "between them may not show");
    }
  }
}

Recorder& CaptureSession::recorder_for(CUdevice device) {
  if (const auto found = recorders_.find(device); found != recorders_.end()) {
    return found->second;
  }
  const fs::path folder = claim_folder(device);
  const Origin origin{.command = "capture",
                      .arguments = settings_.program,
                      .device = describe_gpu(device),
                      .toolkit = toolkit_};
  Recorder& recorder = recorders_.try_emplace(device, folder, origin, settings_).first->second;
  control_.post(CaptureEventKind::Snapshot, folder);
  for (const std::string& text : omissions_) {
    recorder.writer().add_note(text);
  }
  return recorder;
}

bool CaptureSession::enter_launch(const LaunchCall& call) {
  if (stream_captures_ != 0) {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    // Such a call only adds a node to a graph, or fails.
    if (driver().cuStreamIsCapturing.attempt(call.stream, &status) != CUDA_SUCCESS ||
        status != CU_STREAM_CAPTURE_STATUS_NONE) {
      return false;
    }
  }
  if (call.function == nullptr) {
    return false;
  }
  const std::uint64_t sequence = launches_seen_++;
  try {
    const KnownKernel& kernel = kernel_of(call.function);
    return is_chosen(kernel) && record(call, kernel.name, sequence);
  } catch (const UnsupportedError& error) {
    note_omission(fmt::format("launches of {} were not recorded: {}",
                              display_name(kernel_of(call.function).name), error.what()));
  } catch (const DriverError& error) {
    const auto fault = fault_from(error.result());
    if (!fault) {
      throw;
    }
    stop_for_earlier_fault(*fault, sequence);
  }
  return false;
}

void CaptureSession::stop_for_earlier_fault(const Finding& fault, std::uint64_t sequence) {
  note_omission(fmt::format(
      "work that was not recorded faulted before the program's launch {}, and recording "
      "ended there: {}",
      sequence, fault.message));
  stopped_ = true;
}

bool CaptureSession::record(const LaunchCall& call, const std::string& kernel,
                            std::uint64_t sequence) {
  const CallScope scope(call.stream);
  const std::optional only_stream =
      stream_captures_ != 0 ? std::optional(call.stream) : std::nullopt;
  if (const auto fault = wait_for_gpu(only_stream)) {
    stop_for_earlier_fault(*fault, sequence);
    return false;
  }
  CUdevice device = 0;
  driver().cuCtxGetDevice(&device);
  KernelCode code = code_.resolve(call.function, kernel, describe_gpu(device).architecture);
  for (const Allocation& variable : code.variables) {
    addresses_.add_stretch(variable.address.value, variable.size);
  }
  std::size_t stack_bytes = 0;
  driver().cuCtxGetLimit(&stack_bytes, CU_LIMIT_STACK_SIZE);
  constexpr std::size_t default_stack_bytes = 1024;
  Launch launch{.code = code.code,
                .kernel = kernel,
                .shape = call.shape,
                .stack_bytes =
                    static_cast<std::uint32_t>(stack_bytes > default_stack_bytes ? stack_bytes : 0),
                .parameter_bytes = call.parameter_bytes(code.parameters),
                .parameters = std::move(code.parameters)};

  launch.gaps = unsaved_.gaps_of(launch, *code.module);

  remark_on_streams(device, call.stream);
  current_stream_ = call.stream;
  current_guest_.emplace(readers_[scope.context()], addresses_, device, only_stream);
  current_recorder_ = &recorder_for(device);
  current_recorder_->before_launch(*current_guest_, std::move(launch), code.variables, sequence);
  return true;
}

void CaptureSession::leave_launch(bool started) {
  // After a fault every call fails, this one too, and only the wait can say why.
  std::optional<CallScope> scope;
  try {
    scope.emplace(current_stream_);
  } catch (const DriverError& error) {
    if (!fault_from(error.result())) {
      throw;
    }
  }
  if (current_recorder_->after_launch(*current_guest_, started)) {
    control_.post(CaptureEventKind::Fault, current_recorder_->writer().folder());
    stopped_ = true;
  }
}

}  // namespace ptxstep
