#pragma once

#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "base/finding.hpp"
#include "base/process.hpp"
#include "snapshot/model/launch_range.hpp"

namespace ptxstep {

/// A launch that was in flight when the GPU faulted or hung.
struct Suspect {
  std::string kernel;  ///< Its symbol.
  std::uint64_t sequence = 0;
  std::vector<std::string> call_site;
  bool fails_again = false;  ///< When it is run by itself on the saved memory.
};

/// What a snapshot's memory is, beside the inputs that its launch really had.
enum class MemoryTime { BeforeLaunch, AfterFault, Mixed };

/// A fault, a hang or a NaN that ended the recording of one process.
struct Failure {
  Finding finding;
  fs::path snapshot;              ///< Empty if none could be written.
  std::vector<Suspect> suspects;  ///< Empty if the snapshot's last launch is to blame.
  MemoryTime memory = MemoryTime::BeforeLaunch;
  std::string memory_note;
  /// Those that a second run should record, as `--launch` counts them.
  std::optional<LaunchRange> launches;
  bool needs_second_run = false;
};

struct CaptureResult {
  ExitStatus status;
  bool used_cuda = false;
  bool has_watched_launches = false;  ///< False if the options are known to have chosen none.
  std::set<std::string> kernels;      ///< Every one that was launched, recorded or not.
  std::vector<fs::path> snapshots;
  std::vector<Failure> failures;      ///< In the order in which they happened.
  std::vector<std::string> warnings;  ///< Standard error has had them already.
  /// Processes that were not seen to end with all their launches done.
  std::size_t unchecked_processes = 0;
};

/// Writes a line to standard error, and carries on if that cannot be done.
void tell_user(const std::string& text);

/// What all of a capture's processes have in common. Safe from any thread.
class CaptureLog {
 public:
  void update(const std::function<void(CaptureResult&)>& change);
  CaptureResult result() const;

  void warn(const std::string& text);
  /// True for the first caller only.
  bool claim(const std::string& name);

 private:
  mutable std::mutex mutex_;
  CaptureResult result_;
  std::set<std::string> claimed_;
};

}  // namespace ptxstep
