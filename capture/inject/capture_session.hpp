#pragma once

#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <unordered_map>

#include "capture/inject/driver_guest.hpp"
#include "capture/inject/flight_recorder.hpp"
#include "capture/inject/graph_registry.hpp"
#include "capture/inject/own_calls.hpp"
#include "capture/inject/unsaved_state.hpp"
#include "capture/record/recorder.hpp"

namespace ptxstep {

/// The capture of one process. Callers hold `mutex()`, and keep it from entering a launch to
/// leaving it, so that no other thread launches or frees in between.
class CaptureSession {
 public:
  explicit CaptureSession(const fs::path& control_folder);

  std::mutex& mutex() { return mutex_; }
  SnapshotSet& snapshots() { return snapshots_; }
  CodeRegistry& code() { return code_; }
  GraphRegistry& graphs() { return graphs_; }
  UnsavedState& unsaved() { return unsaved_; }

  /// Whether launches run unhindered, to be recorded only once one has faulted or hung.
  bool is_in_flight_mode() const;

  /// These return true if `leave_launch` must follow the program's call.
  bool enter_launch(const LaunchCall& call);
  bool enter_graph_launch(CUgraphExec graph, CUstream stream);
  void leave_launch(bool started);

  /// A driver call has reported a fault.
  void on_fault(const Finding& fault);
  /// Finds a fault that the program has not waited for, on one GPU or all.
  void wait_for_flights(std::optional<CUdevice> device = {});
  /// The process is ending.
  void finish();

  void before_allocation(std::uint64_t size);
  void add_allocation(std::uint64_t address, std::uint64_t size);
  /// Memory that another process or API made.
  void add_import(std::uint64_t address);
  /// With a stream, the memory goes in that stream's order.
  void remove_allocations(std::uint64_t address, std::uint64_t size,
                          std::optional<CUstream> stream = {});
  void forget_memory_details() { addresses_.forget_details(); }
  void add_upload(DeviceAddress address, const void* source, std::uint64_t size);
  void add_transfer(const Transfer& transfer);
  void unload_code(const void* handle);
  void forget_context(CUcontext context);
  void count_stream_captures(int change) {
    stream_captures_ = std::max(stream_captures_ + change, 0);
  }
  bool is_being_captured(CUstream stream) const;
  void set_profiling(bool is_on) { is_profiling_ = is_on; }

 private:
  struct KnownKernel {
    std::shared_ptr<const std::string> name;
    bool matches = false;
    std::map<CUcontext, std::shared_ptr<const KernelCode>> codes;
  };

  KnownKernel& kernel_of(CUfunction function);
  PlannedLaunch plan(const LaunchCall& call, KnownKernel& kernel, CUcontext context);
  /// Gives a launch its place in the program, and says whether the options choose it.
  bool count_launch(const KnownKernel& kernel, const LaunchShape& shape);
  bool submit(std::vector<PlannedLaunch> launches, CUstream stream, CUcontext context);
  void remark_on_streams(CUdevice device, CUstream stream);

  bool fly(std::vector<PlannedLaunch> launches, CUstream stream, CUcontext context,
           CUdevice device);

  bool begin_waiting(CUstream stream, CUcontext context, CUdevice device);
  const Launch& begin_recording(const PlannedLaunch& planned);
  bool end_recording(bool started, const std::vector<Finding>& findings);
  void rehearse_graph(const std::vector<PlannedLaunch>& steps);

  SnapshotSet snapshots_;
  KernelFilter filter_;
  std::mutex mutex_;

  CodeRegistry code_;
  GraphRegistry graphs_;
  ProgramAddresses addresses_;
  UnsavedState unsaved_;
  EventLog log_;
  CallSites call_sites_;
  std::unordered_map<CUfunction, KnownKernel> kernels_;
  std::vector<Transfer> transfers_;
  std::uint64_t launches_seen_ = 0;
  std::uint64_t launches_matched_ = 0;
  int stream_captures_ = 0;
  bool is_profiling_ = false;

  std::map<CUcontext, MemoryReader> readers_;
  std::map<CUdevice, Recorder> recorders_;
  /// Never freed: a watchdog may be looking, and their resources go with their contexts.
  std::map<CUcontext, FlightRecorder*> flights_;
  /// A per-thread default stream is another stream on each thread.
  std::map<CUdevice, std::set<std::pair<CUstream, std::thread::id>>> recorded_streams_;

  // Of the launch that is being recorded.
  CUstream current_stream_ = nullptr;
  CUdevice current_device_ = 0;
  std::uint64_t current_sequence_ = 0;
  FlightRecorder* current_flight_ = nullptr;
  std::optional<DriverGuest> current_guest_;
};

}  // namespace ptxstep
