#include "capture/supervisor/supervisor.hpp"

#include <algorithm>
#include <list>

#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/own_files.hpp"
#include "base/parallel.hpp"
#include "base/text.hpp"
#include "capture/frameworks/job.hpp"
#include "capture/protocol/control_folder.hpp"
#include "capture/supervisor/guest_session.hpp"
#include "capture/supervisor/signal_relay.hpp"
#include "snapshot/format/format.hpp"

namespace ptxstep {
namespace {

using SupervisorClock = std::chrono::steady_clock;

fs::path nearest_existing(fs::path path) {
  std::error_code error;
  while (!fs::exists(path, error) && path.has_relative_path()) {
    path = path.parent_path();
  }
  return path;
}

void check_parent_is_writable(const fs::path& snapshot) {
  const fs::path existing = nearest_existing(snapshot);
  std::error_code error;
  if (!fs::is_directory(existing, error) || ::access(existing.c_str(), W_OK) != 0) {
    throw InputError("{}: cannot create the snapshot: {} is not a folder that can be written",
                     snapshot.string(), existing.string());
  }
}

/// Checks the ranks' destinations now, since a rank may not start to write for hours.
void check_rank_destinations(const fs::path& snapshot, bool overwrite) {
  const std::string stem = snapshot.filename().string() + ".rank";
  std::error_code unreadable;
  for (const auto& entry : fs::directory_iterator(snapshot.parent_path(), unreadable)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(stem) && parse_unsigned(name.substr(stem.size()))) {
      check_snapshot_destination(entry.path(), overwrite);
    }
  }
}

Command command_for(const CaptureSettings& settings, const fs::path& control_folder) {
  Command command{.arguments = settings.program,
                  .environment = {{"CUDA_INJECTION64_PATH", find_injected_library()},
                                  {control_folder_variable, control_folder}}};
  // NVTX serves one tool, and another that the user has named gives way only to --nvtx.
  if (!settings.nvtx_range.empty() || !environment_variable("NVTX_INJECTION64_PATH")) {
    command.environment["NVTX_INJECTION64_PATH"] = find_injected_library();
    command.environment[nvtx_range_variable] = settings.nvtx_range;
  }
  if (const fs::path watcher = find_injected_library().replace_filename("libptxstep_audit.so");
      settings.watch_nvrtc && fs::exists(watcher)) {
    const auto others = environment_variable("LD_AUDIT");
    command.environment["LD_AUDIT"] = watcher.string() + (others ? ":" + *others : "");
    // A kernel that CuPy takes from its cache on disk is never shown to NVRTC.
    command.environment["CUPY_CACHE_IN_MEMORY"] = "1";
    // With line information, a cubin keeps its PTX.
    if (!environment_variable("CUTE_DSL_LINEINFO")) {
      command.environment["CUTE_DSL_LINEINFO"] = "1";
    }
  }
  if (settings.exact_bounds) {
    command.environment.merge(environment_without_pooling(control_folder));
  }
  if (settings.output_to_standard_error) {
    command.descriptors[STDOUT_FILENO] = STDERR_FILENO;
  }
  return command;
}

/// The program's processes, each served on its own thread. Those threads block all signals, and
/// their workers inherit the mask, so a launcher's signals do not interrupt them.
class Guests {
 public:
  Guests(fs::path control_folder, const CaptureSettings& settings, CaptureLog& log)
      : folder_(std::move(control_folder)),
        listener_(listen_in(folder_)),
        settings_(settings),
        log_(log) {}
  Guests(const Guests&) = delete;
  Guests& operator=(const Guests&) = delete;
  ~Guests() {
    for (const Guest& guest : guests_) {
      guest.session.hang_up();
    }
  }

  /// Waits a few milliseconds for a new guest, and removes the guests that are done.
  void accept() {
    pollfd request{listener_.descriptor(), POLLIN, 0};
    if (::poll(&request, 1, 10) > 0) {
      add(File(::accept4(listener_.descriptor(), nullptr, nullptr, SOCK_CLOEXEC), "a guest"));
    }
    guests_.remove_if([&](Guest& guest) {
      // Once a process is gone, any note on why its guest lost the connection has been written.
      const int process = guest.has_returned() ? guest.session.process_id() : -1;
      if (process < 0 || (!guest.session.has_concluded() && ::kill(process, 0) == 0)) {
        return false;
      }
      if (!guest.session.has_concluded()) {
        const auto loss = read_losses().extract(process);
        guest.session.conclude(loss ? std::optional(loss.mapped()) : std::nullopt);
      }
      concluded_.insert(process);
      return true;
    });
  }

  /// Called when the program has ended. A process that outlives it is served until it falls silent,
  /// and then continues unrecorded.
  void finish() {
    constexpr auto longest_silence = std::chrono::seconds(3);
    auto last_heard = SupervisorClock::now();
    while (!std::ranges::all_of(guests_, &Guest::has_returned) &&
           SupervisorClock::now() - last_heard < longest_silence) {
      accept();
      if (std::ranges::any_of(guests_, [](const Guest& each) { return each.session.is_busy(); })) {
        last_heard = SupervisorClock::now();
      }
    }
    std::map<std::uint64_t, std::string> losses = read_losses();
    for (Guest& guest : guests_) {
      const bool is_left_behind = !guest.has_returned();
      guest.session.hang_up();
      guest.served.get();
      const auto loss = losses.extract(guest.session.process_id());
      if (loss || is_left_behind) {
        guest.session.conclude(loss ? loss.mapped() : "a process outlived the program");
      }
      guest.session.conclude({});
    }
    for (const auto& [process, reason] : losses) {
      log_.update([](CaptureResult& result) { result.used_cuda = true; });
      log_.warn("a process is not being recorded: " + reason);
    }
  }

 private:
  struct Guest {
    Guest(File socket, const fs::path& folder, const CaptureSettings& settings, CaptureLog& log)
        : session(std::move(socket), folder, settings, log),
          served(start_in_background([this] { session.serve(); })) {}

    bool has_returned() const {
      return served.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    }

    GuestSession session;
    std::future<void> served;
  };

  void add(File socket) {
    log_.update([](CaptureResult& result) { result.used_cuda = true; });
    try {
      guests_.emplace_back(std::move(socket), folder_, settings_, log_);
    } catch (const Error& error) {
      log_.warn(fmt::format("a process is not being recorded: {}", error.what()));
    }
  }

  /// Returns the notes left by guests that could not reach the supervisor, by pid.
  std::map<std::uint64_t, std::string> read_losses() const {
    std::map<std::uint64_t, std::string> losses;
    for (const auto& entry : fs::directory_iterator(folder_)) {
      const std::string name = entry.path().filename();
      const auto process = name.starts_with(lost_guest_stem)
                               ? parse_unsigned(name.substr(lost_guest_stem.size()))
                               : std::nullopt;
      if (process && !concluded_.contains(*process)) {
        losses[*process] = read_file(entry.path());
      }
    }
    return losses;
  }

  fs::path folder_;
  File listener_;
  const CaptureSettings& settings_;
  CaptureLog& log_;
  std::list<Guest> guests_;
  std::set<std::uint64_t> concluded_;  ///< The pids of guests that were removed from `guests_`.
};

std::uint64_t bytes_recorded(CaptureLog& log) {
  std::uint64_t total = 0;
  for (const fs::path& snapshot : log.result().snapshots) {
    std::error_code error;
    const std::uint64_t size = fs::file_size(snapshot / pack_file_name, error);
    total += error ? 0 : size;
  }
  return total;
}

void serve_until_it_ends(const Process& program, Guests& guests, CaptureLog& log) {
  constexpr int seconds_between_reports = 10;
  const auto start = SupervisorClock::now();
  int next_report = seconds_between_reports;
  std::uint64_t reported = 0;
  while (!program.has_ended()) {
    guests.accept();
    if (SupervisorClock::now() - start > std::chrono::seconds(next_report)) {
      if (const std::uint64_t total = bytes_recorded(log);
          std::exchange(reported, total) != total) {
        tell_user(fmt::format("{} recorded in {} s", format_size(total), next_report));
      }
      next_report += seconds_between_reports;
    }
  }
}

}  // namespace

std::uint64_t default_budget(const fs::path& snapshot) {
  std::error_code unknown;
  return std::min<std::uint64_t>(
      64 * gib, fs::space(nearest_existing(fs::absolute(snapshot)), unknown).available / 2);
}

fs::path find_injected_library() {
  constexpr std::string_view name = "libptxstep_inject.so";
  for (const char* relative : {".", "../lib/ptxstep"}) {
    if (const fs::path path = own_folder() / relative / name; fs::exists(path)) {
      return fs::canonical(path);
    }
  }
  throw SystemError("capturing needs {}, which belongs in {} or in ../lib/ptxstep from there", name,
                    own_folder().string());
}

CaptureResult capture_program(CaptureSettings settings) {
  const KernelFilter checked(settings.kernel_pattern);
  const IgnoreFilter also_checked(settings.ignore_patterns);
  check_snapshot_destination(settings.snapshot, settings.overwrite);
  settings.snapshot = fs::weakly_canonical(fs::absolute(settings.snapshot));
  if (!settings.snapshot.has_filename()) {
    settings.snapshot = settings.snapshot.parent_path();
  }
  check_parent_is_writable(settings.snapshot);
  check_rank_destinations(settings.snapshot, settings.overwrite);
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0) {
    settings.budget = std::min<std::uint64_t>(settings.budget, limit.rlim_cur);
  }

  const TemporaryFolder folder;
  CaptureLog log;
  const SignalRelay relay;
  Guests guests(folder.path(), settings, log);
  Process program(command_for(settings, folder.path()));
  SignalRelay::relay_to(program.id());
  serve_until_it_ends(program, guests, log);
  // Stop relaying before the wait, after which the pid may be reused.
  relay.stop_relaying();
  const ExitStatus status = program.wait();
  guests.finish();
  CaptureResult result = log.result();
  result.status = status;
  return result;
}

}  // namespace ptxstep
