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
  std::string kernel;  ///< The kernel's symbol.
  std::uint64_t sequence = 0;
  std::vector<std::string> call_site;
  bool fails_again = false;  ///< Whether it fails when rerun alone on the saved memory.
};

/// When a snapshot's memory was read, which decides whether it holds the launch's real inputs.
enum class MemoryTime { BeforeLaunch, AfterFault, Mixed };

/// A fault, a hang or a NaN that ended the recording of one process.
struct Failure {
  Finding finding;
  fs::path snapshot;              ///< Empty if none could be written.
  std::vector<Suspect> suspects;  ///< Empty if the snapshot's last launch is to blame.
  MemoryTime memory = MemoryTime::BeforeLaunch;
  std::string memory_note;
  /// The launches that a second run should record, as `--launch` counts them.
  std::optional<LaunchRange> launches;
  bool needs_second_run = false;
};

/// A place in the program where a scan saw a NaN or an infinity made.
struct Birthplace {
  Finding finding;
  fs::path snapshot;  ///< Empty if its operator could not be saved.
  // One of these then says what a second run should record.
  std::optional<LaunchRange> launches;
  std::string kernel_in_graph;
};

struct CaptureResult {
  ExitStatus status;
  bool used_cuda = false;
  bool has_watched_launches = false;  ///< False if the options are known to have chosen none.
  std::set<std::string> kernels;      ///< All launched kernels, recorded or not.
  std::vector<fs::path> snapshots;
  std::vector<Failure> failures;        ///< In the order in which they happened.
  std::vector<Birthplace> birthplaces;  ///< Likewise, for each process.
  std::vector<std::string> warnings;    ///< Already printed to standard error.
  /// Processes that were not seen to end with all their launches done.
  std::size_t unchecked_processes = 0;
};

/// Writes a line to standard error, and carries on if that cannot be done.
void tell_user(const std::string& text);

/// The results that all of a capture's processes share. Safe from any thread.
class CaptureLog {
 public:
  void update(const std::function<void(CaptureResult&)>& change);
  CaptureResult result() const;

  void warn(const std::string& text);
  /// Returns true only for the first caller that claims `name`.
  bool claim(const std::string& name);

 private:
  mutable std::mutex mutex_;
  CaptureResult result_;
  std::set<std::string> claimed_;
};

}  // namespace ptxstep
