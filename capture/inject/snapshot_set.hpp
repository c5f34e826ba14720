#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <set>

#include "capture/record/control_folder.hpp"
#include "capture/snapshot/writer.hpp"

namespace ptxstep {

/// A process's snapshots, one for each GPU, and all that it tells the user. Safe from any thread.
class SnapshotSet {
 public:
  explicit SnapshotSet(const fs::path& control_folder);

  const CaptureSettings& settings() const { return settings_; }
  const ControlFolder& control() const { return control_; }
  void set_toolkit(std::string toolkit) { toolkit_ = std::move(toolkit); }

  /// Notes what the GPU is while the driver can still be asked.
  void add_device(int device, const DeviceInfo& info);
  /// The snapshot is begun by the first call.
  SnapshotWriter& writer(int device);

  void warn(const std::string& text);
  /// Tells the user once, and every reader of the snapshots, of launches that they lack.
  void note_omission(const std::string& text);
  void add_remark(const std::string& text);

  /// Takes this GPU's place in the order in which a job's processes failed.
  void announce_failure(int device);
  /// Ends the recording, because a launch went wrong. A hung program is ended too.
  void stop_for(const Finding& finding);
  void stop() { stopped_ = true; }
  /// Ends the recording, with one warning. The program goes on.
  void give_up(std::string_view reason);
  bool has_stopped() const { return stopped_; }

 private:
  fs::path claim_folder(int device) const;

  ControlFolder control_;
  CaptureSettings settings_;
  std::string toolkit_;
  std::atomic<bool> stopped_ = false;
  std::mutex mutex_;
  std::set<std::string> omissions_;
  std::set<std::string> remarks_;
  std::map<int, DeviceInfo> devices_;
  std::map<int, SnapshotWriter> writers_;
};

}  // namespace ptxstep
