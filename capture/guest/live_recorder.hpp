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
/// Other work is held back meanwhile, but not for ever, since the kernel may be waiting for that
/// work. A launch that takes too long is left open, and the program goes on. Safe from any thread.
class LiveRecorder {
 public:
  struct OpenLaunch;

  struct Events {
    /// Receives the supervisor's reply, which may end the recording or the process.
    std::function<void(const Json& reply)> on_reply;
    /// Called when a launch is left open. Any driver call may then be the first after its end.
    std::function<void()> on_left_open;
  };

  LiveRecorder(const Watch& watch, SupervisorLink& link, const File& window, Streams& streams,
               MemoryMap& memory, const TextureRegistry& textures, const EventLog& log,
               Events events);
  LiveRecorder(const LiveRecorder&) = delete;
  LiveRecorder& operator=(const LiveRecorder&) = delete;
  ~LiveRecorder();

  /// Loads the guest's kernels early, since a later load might wait for the program's kernels.
  void prepare(const GpuContext& context);

  /// Call these before and after a launch. `begin` returns null if the launch cannot be recorded,
  /// and throws DriverError if earlier work has faulted.
  std::shared_ptr<OpenLaunch> begin(const std::shared_ptr<GpuStream>& stream,
                                    LaunchDescription launch);
  void end(const std::shared_ptr<OpenLaunch>& launch, CUresult result);

  /// `begin_other_work` and `end_other_work` surround an unrecorded call that changes memory. With
  /// no stream, the call is assumed to be ordered after all work.
  void begin_other_work(const GpuStream* stream);
  /// Like `begin_other_work`, but does nothing and returns false if a launch is being recorded.
  bool try_to_begin_other_work();
  void end_other_work();
  void add_transfers(const std::vector<Transfer>& transfers);
  /// A stream has been told to wait for a value, which the host may be about to write.
  void note_wait_for_value() { may_wait_for_host_ = true; }
  /// While this is held, no memory is being read.
  std::unique_lock<std::mutex> pause_reading() { return std::unique_lock(reading_); }

  bool has_open_launches() const { return open_count_ != 0; }
  /// Saves the outcomes of the launches that were left open and have since ended, faulted or hung.
  void collect();

  /// Sends a request, and serves the supervisor's reads of memory until it replies.
  Json exchange(Json request, const GpuContext& context);

 private:
  struct Tools;

  Tools& tools_for(const GpuContext& context);
  /// Returns how long to hold the program back for work that its next call would wait for anyway.
  double long_patience() const;
  bool has_other_calls();
  bool drain_stream(const GpuStream& stream);
  bool drain_context(const GpuStream& stream);
  /// Waits until each open launch has ended or run past its time limit, which is longer if `stream`
  /// is ordered after the launch. Then calls `proceed` with the lock held.
  void wait_for_turn(const GpuStream* stream, bool adds_work, const std::function<void()>& proceed);
  void serve_read(const Json& ask, const Channel& channel, const GpuContext& context);
  void finish(const std::shared_ptr<OpenLaunch>& launch, bool has_run,
              const std::optional<Finding>& fault);
  void forget(const std::shared_ptr<OpenLaunch>& launch);

  const Watch& watch_;
  SupervisorLink& link_;
  const File& window_;
  Streams& streams_;
  MemoryMap& memory_;
  const TextureRegistry& textures_;
  const EventLog& log_;
  Events events_;
  std::atomic<std::size_t> open_count_ = 0;
  std::atomic<bool> may_wait_for_host_ = false;
  /// The last wait for this stream timed out.
  std::atomic<const GpuStream*> stuck_stream_ = nullptr;

  std::mutex mutex_;
  std::list<std::shared_ptr<OpenLaunch>> open_;
  std::uint64_t next_id_ = 1;
  int other_calls_ = 0;
  std::vector<Transfer> transfers_;
  /// Never destroyed, since each context frees its own resources.
  std::map<const GpuContext*, std::unique_ptr<Tools>> tools_;

  std::mutex reading_;
  std::map<std::pair<CUdevice, DeviceAddress>, PageFingerprints> fingerprints_;
};

}  // namespace ptxstep
