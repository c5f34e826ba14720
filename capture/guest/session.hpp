#pragma once

#include <future>

#include "capture/frameworks/frameworks.hpp"
#include "capture/guest/graph_registry.hpp"
#include "capture/guest/live_recorder.hpp"
#include "capture/guest/marks.hpp"
#include "capture/guest/operator_follower.hpp"
#include "capture/guest/order_tracker.hpp"
#include "capture/guest/physical_memory.hpp"
#include "capture/guest/pools.hpp"
#include "capture/guest/subscription.hpp"

namespace ptxstep {

/// The limit, in seconds, on waiting in calls where the driver would wait for the GPU anyway.
constexpr double longest_wait_before_a_free = 10;

/// The guest in one process: its parts, and what it does when something goes wrong. Each part has a
/// lock of its own, and none is held while the program's kernels are waited for. It is never
/// destroyed, since the program may launch from other threads while it exits.
class Session {
 public:
  /// Throws SystemError.
  Session(fs::path control_folder, const Subscription& subscription);

  const Watch& watch() const { return watch_; }
  SupervisorLink& link() { return link_; }
  Streams& streams() { return streams_; }
  MemoryMap& memory() { return memory_; }
  PhysicalMemory& physical_memory() { return physical_memory_; }
  Pools& pools() { return pools_; }
  CodeRegistry& code() { return code_; }
  GraphRegistry& graphs() { return graphs_; }
  LaunchCounter& counter() { return counter_; }
  LaunchDescriber& describer() { return describer_; }
  OrderTracker& order() { return order_; }
  TextureRegistry& textures() { return textures_; }
  Marks& marks() { return marks_; }
  Frameworks& frameworks() { return frameworks_; }
  OperatorFollower& follower() { return follower_; }
  LiveRecorder& live() { return live_; }

  /// Called once, before any hook. It decides how NaNs are looked for.
  void hook_frameworks();
  void on_operator_ended(const std::shared_ptr<OperatorRecord>& record);

  /// Only a series of recorded launches is checked for races, so other modes save the cost.
  bool tracks_order() const { return !watch_.is_post_mortem() && !watch_.fingerprints; }
  bool has_stopped() const { return has_stopped_; }

  /// Runs `work`. Whatever it throws ends the recording and goes no further.
  template <typename Work>
  void guarded(const Work& work) noexcept {
    try {
      work();
    } catch (...) {
      on_exception();
    }
  }

  /// Reports launches that the snapshot lacks, once to the user and in a note in the snapshot.
  void note_omission(const std::string& text) { say_once("omission", text); }
  void add_remark(const std::string& text) { say_once("remark", text); }

  void add_memory(MemoryMap::Entry entry);
  /// Removes the allocations that start in the range, after waiting for any read of memory to end.
  /// `pool_handle` is the result of ExportablePool::export_before_free, if any.
  void remove_memory(DeviceAddress address, std::uint64_t size, const Bytes& pool_handle = {});
  /// Waits for pending backups of removed memory that the driver is about to free.
  void wait_for_backups_of(DeviceAddress address);

  /// Whether a stream may be capturing. A driver that is newer than CUPTI may have calls that begin
  /// a capture unseen.
  bool may_be_capturing() const { return streams_.has_captures() || !knows_every_call_; }

  /// Returns whether this is the context's first launch. The process's first starts the watchdog.
  bool note_launch_in(GpuContext& context);
  /// Handles a fault that a driver call returned. Every thread that sees the fault is held here
  /// until the supervisor has what it needs.
  void on_fault(const Finding& fault);
  /// Waits up to `seconds` for the launches so far, of one context or all, and returns whether they
  /// ended. Called before memory is freed, so that a fault is saved while the memory exists.
  bool wait_for_launches(double seconds, const GpuContext* context = nullptr);
  /// Like `wait_for_launches`, but rate-limited, for a call that would not otherwise wait.
  void wait_briefly_for_launches();
  /// While this is held, the supervisor is not reading the program's memory.
  std::pair<std::unique_lock<std::recursive_mutex>, std::unique_lock<std::mutex>>
  hold_off_reading();

  /// Called when the process exits.
  void finish();

 private:
  Watch greet(const Subscription& subscription);
  OperatorEvents operator_events();
  void say_once(const char* op, const std::string& text);
  void on_exception() noexcept;
  void give_up(const std::string& reason) noexcept;
  void obey(const Json& reply);
  void report(const Finding& finding, const std::vector<MarkedBatch>& batches);
  bool check_attached();
  void run_watchdog();
  void look_at_marks();

  fs::path control_folder_;
  std::atomic<bool> has_stopped_ = false;
  SupervisorLink link_;
  bool knows_every_call_;
  File window_;
  Watch watch_;

  Streams streams_;
  MemoryMap memory_;
  PhysicalMemory physical_memory_;
  Pools pools_;
  CodeRegistry code_{link_};
  GraphRegistry graphs_{code_, memory_, streams_,
                        [this](CUfunction function) { return follower_.has_kernel(function); }};
  EventLog log_;
  LaunchCounter counter_{watch_, log_};
  OrderTracker order_;
  TextureRegistry textures_{memory_};
  LaunchDescriber describer_{watch_, memory_, textures_};
  Marks marks_{streams_, memory_};
  LiveRecorder live_;
  OperatorFollower follower_{watch_, link_, memory_, describer_, live_};
  Frameworks frameworks_{TorchDevice::Cuda, operator_events()};

  std::atomic<bool> has_launched_ = false;
  std::atomic<bool> is_exiting_ = false;
  std::recursive_mutex incident_mutex_;
  std::mutex watchdog_mutex_;  ///< Held during each of the watchdog's checks.
  std::future<void> watchdog_;

  std::mutex mutex_;
  std::set<std::string> said_;
  TokenBucket waiting_tokens_{2, 0.01, 0.1};  ///< In seconds.
};

/// Writes `reason` to a file in the control folder, for when the supervisor cannot be reached.
void report_lost(const fs::path& control_folder, std::string_view reason) noexcept;

}  // namespace ptxstep
