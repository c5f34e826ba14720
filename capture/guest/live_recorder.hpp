#pragma once

#include <list>
#include <map>
#include <mutex>

#include "capture/guest/copy_kernel.hpp"
#include "capture/guest/submission.hpp"
#include "harness/gpu/memory_reader.hpp"
#include "harness/gpu/page_window.hpp"

namespace ptxstep {

/// Has the supervisor save a launch's memory while the GPU is idle, before the launch and after it.
///
/// Other work waits its turn meanwhile, but only for a while, since a kernel may be waiting for
/// that very work. A launch that takes longer is left open, and the program goes on beside it. Safe
/// from any thread.
class LiveRecorder {
 public:
  struct OpenLaunch;

  struct Events {
    /// The supervisor has replied that the recording is over, and perhaps the process too.
    std::function<void(const Json& reply)> on_reply;
    /// A launch has been left open, so any call may be the first after its end.
    std::function<void()> on_left_open;
  };

  LiveRecorder(const Watch& watch, SupervisorLink& link, const File& window, Streams& streams,
               MemoryMap& memory, const EventLog& log, Events events);
  LiveRecorder(const LiveRecorder&) = delete;
  LiveRecorder& operator=(const LiveRecorder&) = delete;
  ~LiveRecorder();

  /// Loads the guest's kernels, which later on might have to wait for the program's.
  void prepare(const GpuContext& context);

  /// These go around a launch. The first returns null if the launch cannot be recorded, and throws
  /// DriverError if earlier work has faulted.
  std::shared_ptr<OpenLaunch> begin(const std::shared_ptr<GpuStream>& stream,
                                    LaunchDescription launch);
  void end(const std::shared_ptr<OpenLaunch>& launch, CUresult result);

  /// These go around a call that changes memory and is not recorded. With no stream, it is taken to
  /// follow all work.
  void begin_other_work(const GpuStream* stream);
  /// The same, if no launch is being recorded. Otherwise it does nothing, and returns false.
  bool try_to_begin_other_work();
  void end_other_work();
  void add_transfers(const std::vector<Transfer>& transfers);
  /// A stream has been told to wait for a value, which the host may be about to write.
  void note_wait_for_value() { may_wait_for_host_ = true; }
  /// While this is held, no memory is being read.
  std::unique_lock<std::mutex> pause_reading() { return std::unique_lock(reading_); }

  bool has_open_launches() const { return open_count_ != 0; }
  /// Saves the outcomes of those that were left open and have ended, faulted or hung.
  void collect();

 private:
  struct Tools;

  Tools& tools_for(const GpuContext& context);
  /// How long the program is held back for work that its next call must follow anyway.
  double long_patience() const;
  bool has_other_calls();
  bool drain_stream(const GpuStream& stream);
  bool drain_context(const GpuStream& stream);
  /// Waits until every open launch is overdue, and those that `stream` follows for longer. Then it
  /// calls `proceed` with the lock held.
  void wait_for_turn(const GpuStream* stream, bool adds_work, const std::function<void()>& proceed);
  Json exchange(Json request, const GpuContext& context);
  void serve_read(const Json& ask, const Channel& channel, const GpuContext& context);
  void finish(const std::shared_ptr<OpenLaunch>& launch, bool has_run,
              const std::optional<Finding>& fault);
  void forget(const std::shared_ptr<OpenLaunch>& launch);

  const Watch& watch_;
  SupervisorLink& link_;
  const File& window_;
  Streams& streams_;
  MemoryMap& memory_;
  const EventLog& log_;
  Events events_;
  std::atomic<std::size_t> open_count_ = 0;
  std::atomic<bool> may_wait_for_host_ = false;
  std::atomic<const GpuStream*> stuck_stream_ = nullptr;  ///< It was waited for in vain.

  std::mutex mutex_;
  std::list<std::shared_ptr<OpenLaunch>> open_;
  std::uint64_t next_id_ = 1;
  int other_calls_ = 0;
  std::vector<Transfer> transfers_;
  /// Never destroyed, since their resources go with their contexts.
  std::map<const GpuContext*, std::unique_ptr<Tools>> tools_;

  std::mutex reading_;
  std::map<std::pair<CUdevice, DeviceAddress>, PageFingerprints> fingerprints_;
};

}  // namespace ptxstep
