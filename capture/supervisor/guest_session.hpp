#pragma once

#include <atomic>

#include "capture/supervisor/birthplaces.hpp"
#include "capture/supervisor/kernel_filter.hpp"
#include "capture/supervisor/post_mortem.hpp"
#include "capture/supervisor/recorder.hpp"

namespace ptxstep {

/// All that the supervisor does for one captured process.
class GuestSession {
 public:
  GuestSession(File socket, const fs::path& control_folder, const CaptureSettings& settings,
               CaptureLog& log);

  /// Answers the guest until it hangs up. It runs on a thread of its own, and throws nothing.
  void serve();

  // These two are safe from another thread.
  /// Whether the session is handling a message from the guest.
  bool is_busy() const { return is_busy_; }
  void hang_up() const;

  // These are for when `serve` has returned.
  int process_id() const { return process_.id; }
  /// Whether everything about this process has been reported to the user.
  bool has_concluded() const { return has_concluded_; }
  /// Called when the process has ended. `loss` is its guest's reason for losing the connection.
  void conclude(const std::optional<std::string>& loss);

 private:
  /// A launch that is being recorded.
  struct Running {
    LaunchDescription description;
    std::vector<PoolRange> pools;
    bool is_shared = false;
  };

  void handle(const Message& message);
  void on_hello(const Message& message);
  void on_kernel(const Message& message);
  void on_before(const Message& message);
  void on_after(const Message& message);
  void on_operator(const Message& message);
  void on_birth(const Message& message);
  void on_fingerprints(const Message& message);
  /// Says what neither scans nor fingerprints looked at.
  void report_missed();
  void on_log(const Message& message);
  void on_incident(const Message& message);
  void leave_waiting(const std::string& what, const std::string& reason);
  Recorder& recorder_for(const Json& message);
  /// The first call appends the failure to the log, and later calls replace that entry.
  void report_failure(const Failure& failure);
  Json final_reply(const Finding& finding) const;
  void stop_recording(std::string_view reason);

  const CaptureSettings& settings_;
  CaptureLog& log_;
  KernelFilter filter_;
  GuestChannel guest_;
  GuestProcess process_;
  SnapshotSet snapshots_{settings_, process_, log_};
  CodeStore code_;
  AllocationTable table_;
  Birthplaces birthplaces_{settings_, process_, code_, snapshots_, log_};
  std::map<int, Recorder> recorders_;
  std::map<std::uint64_t, Running> running_;
  std::map<int, std::uint64_t> first_streams_;
  /// Each context numbers its own operators, and a GPU's snapshot numbers those of all its
  /// contexts.
  std::map<std::uint64_t, std::vector<std::uint32_t>> fingerprinted_numbers_;
  std::map<int, std::uint32_t> fingerprinted_counts_;
  std::map<std::string, std::uint64_t> missed_;
  std::optional<std::size_t> failure_;  ///< The index of this process's failure in the log.

  std::atomic<bool> is_busy_ = false;
  bool has_launched_ = false;
  bool has_exited_cleanly_ = false;
  bool has_chosen_none_ = false;
  bool has_concluded_ = false;
  std::string still_waiting_;  ///< A slow launch that was left to run, and was not seen to end.
};

}  // namespace ptxstep
