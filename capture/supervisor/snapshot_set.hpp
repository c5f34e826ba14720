#pragma once

#include <map>
#include <set>

#include "capture/supervisor/capture_log.hpp"
#include "capture/supervisor/settings.hpp"
#include "snapshot/format/writer.hpp"

namespace ptxstep {

/// Identifies a captured process.
struct GuestProcess {
  int id = 0;
  std::optional<std::uint64_t> rank;
  std::string toolkit;
  Environment environment;  ///< The variables that decide how the GPUs are numbered.
};

/// One process's snapshots, one for each GPU, and what their readers must be told.
class SnapshotSet {
 public:
  SnapshotSet(const CaptureSettings& settings, const GuestProcess& process, CaptureLog& log)
      : settings_(settings), process_(process), log_(log) {}

  void add_device(int device, const DeviceInfo& info) { devices_[device] = info; }
  /// The first call for a device creates its snapshot.
  SnapshotWriter& writer(int device);

  /// Reports launches that the snapshots lack, once to the user and in a note in each snapshot.
  void note_omission(const std::string& text);
  void add_remark(const std::string& text);

  /// Both close the snapshots, but only `finish` marks them as complete.
  void finish();
  void abandon();

 private:
  fs::path claim_folder(int device) const;

  const CaptureSettings& settings_;
  const GuestProcess& process_;
  CaptureLog& log_;
  std::set<std::string> omissions_;
  std::set<std::string> remarks_;
  std::map<int, DeviceInfo> devices_;
  std::map<int, SnapshotWriter> writers_;
};

}  // namespace ptxstep
