#pragma once

#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <unordered_map>

#include "capture/inject/code_registry.hpp"
#include "capture/inject/driver_guest.hpp"
#include "capture/inject/launch_call.hpp"
#include "capture/inject/unsaved_state.hpp"
#include "capture/record/control_folder.hpp"
#include "capture/record/recorder.hpp"

namespace ptxstep {

/// The capture of one process. Callers hold `mutex()`, and keep it from `enter_launch` to
/// `leave_launch`, so that no other thread launches or frees in between.
class CaptureSession {
 public:
  explicit CaptureSession(const fs::path& control_folder);

  std::mutex& mutex() { return mutex_; }
  CodeRegistry& code() { return code_; }
  ProgramAddresses& addresses() { return addresses_; }
  UnsavedState& unsaved() { return unsaved_; }
  void set_profiling(bool is_on) { is_profiling_ = is_on; }
  void set_toolkit(std::string toolkit) { toolkit_ = std::move(toolkit); }

  /// Returns true if the launch is being recorded, and `leave_launch` must follow.
  bool enter_launch(const LaunchCall& call);
  void leave_launch(bool started);

  void unload_code(const void* handle);
  void forget_context(CUcontext context);
  void count_stream_captures(int change) {
    stream_captures_ = std::max(stream_captures_ + change, 0);
  }

  /// Tells the user once, and every reader of the snapshots, of launches that they lack.
  void note_omission(const std::string& text);
  void warn(const std::string& text);
  /// Stops recording for good. The program goes on.
  void give_up(std::string_view reason);
  bool has_stopped() const { return stopped_; }

 private:
  struct KnownKernel {
    std::string name;
    bool selected = false;
  };

  /// The driver's state for our own calls: the launch's context, and no effect on graph captures.
  class CallScope {
   public:
    explicit CallScope(CUstream stream);
    CallScope(const CallScope&) = delete;
    CallScope& operator=(const CallScope&) = delete;
    ~CallScope();

    CUcontext context() const { return context_; }

   private:
    CUcontext context_ = nullptr;
    CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  };

  const KnownKernel& kernel_of(CUfunction function);
  bool record(const LaunchCall& call, const std::string& kernel, std::uint64_t sequence);
  void stop_for_earlier_fault(const Finding& fault, std::uint64_t sequence);
  bool is_chosen(const KnownKernel& kernel);
  fs::path claim_folder(CUdevice device) const;
  Recorder& recorder_for(CUdevice device);
  void remark_on_streams(CUdevice device, CUstream stream);

  ControlFolder control_;
  CaptureSettings settings_;
  KernelFilter filter_;
  std::string toolkit_;
  std::mutex mutex_;
  bool stopped_ = false;

  CodeRegistry code_;
  ProgramAddresses addresses_;
  UnsavedState unsaved_;
  bool is_profiling_ = false;
  std::unordered_map<CUfunction, KnownKernel> kernels_;
  std::uint64_t launches_seen_ = 0;
  std::uint64_t launches_matched_ = 0;
  int stream_captures_ = 0;

  std::set<std::string> warnings_;
  std::vector<std::string> omissions_;
  std::map<CUcontext, MemoryReader> readers_;
  std::map<CUdevice, Recorder> recorders_;
  /// A per-thread default stream is another stream on each thread.
  std::map<CUdevice, std::set<std::pair<CUstream, std::thread::id>>> recorded_streams_;

  // Of the launch that is being recorded.
  CUstream current_stream_ = nullptr;
  Recorder* current_recorder_ = nullptr;
  std::optional<DriverGuest> current_guest_;
};

}  // namespace ptxstep
