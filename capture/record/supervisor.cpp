#include "capture/record/supervisor.hpp"

#include <algorithm>
#include <array>
#include <csignal>

#include <unistd.h>

#include "base/escape.hpp"
#include "base/text.hpp"
#include "capture/record/job.hpp"
#include "capture/snapshot/format.hpp"
#include "capture/snapshot/manifest.hpp"
#include "capture/snapshot/snapshot.hpp"
#include "capture/snapshot/writer.hpp"
#include "harness/toolkit/installations.hpp"

namespace ptxstep {
namespace {

/// While it exists, signals that would end this process go to the program instead.
class SignalRelay {
 public:
  explicit SignalRelay(pid_t program) {
    target = program;
    struct sigaction action{};
    action.sa_flags = SA_SIGINFO;
    action.sa_sigaction = [](int signal, siginfo_t* info, void* /*context*/) {
      // A terminal's Ctrl-C has reached the program already.
      if (info->si_code != SI_KERNEL) {
        ::kill(target, signal);
      }
    };
    for (std::size_t i = 0; i < signals.size(); ++i) {
      ::sigaction(signals[i], &action, &previous_[i]);
    }
  }
  SignalRelay(const SignalRelay&) = delete;
  SignalRelay& operator=(const SignalRelay&) = delete;
  ~SignalRelay() {
    for (std::size_t i = 0; i < signals.size(); ++i) {
      ::sigaction(signals[i], &previous_[i], nullptr);
    }
  }

 private:
  static constexpr std::array signals{SIGINT, SIGQUIT, SIGTERM, SIGHUP};
  static inline volatile std::sig_atomic_t target = 0;
  std::array<struct sigaction, signals.size()> previous_{};
};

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

/// A job's snapshots are named as its ranks start to write, which may be hours from now.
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

void finish_if_whole(const fs::path& folder) {
  if (is_being_written(folder)) {
    return;
  }
  const Snapshot snapshot(folder);
  const File journal = open_snapshot_file(folder, journal_file_name);
  const bool ends_in_a_whole_record =
      journal.size() != 0 && journal.text_from(journal.size() - 1) == "\n";
  if (ends_in_a_whole_record &&
      (snapshot.size() == 0 || snapshot.at(snapshot.size() - 1).outcome)) {
    mark_snapshot_finished(folder);
  }
}

std::uint64_t bytes_recorded(const ControlFolder& control) {
  std::uint64_t total = 0;
  for (const CaptureEvent& event : control.events()) {
    std::error_code error;
    const std::uint64_t size = event.kind == CaptureEventKind::Snapshot
                                   ? fs::file_size(fs::path(event.text) / pack_file_name, error)
                                   : 0;
    total += error ? 0 : size;
  }
  return total;
}

ExitStatus wait_with_progress(Process& program, const ControlFolder& control) {
  constexpr int seconds_between_reports = 10;
  std::uint64_t reported = 0;
  for (int seconds = seconds_between_reports; !program.ends_within(seconds_between_reports);
       seconds += seconds_between_reports) {
    if (const std::uint64_t total = bytes_recorded(control);
        std::exchange(reported, total) != total) {
      fmt::print(stderr, "ptxstep: {} recorded in {} s\n", format_size(total), seconds);
    }
  }
  return program.wait();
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

CaptureResult capture_program(CaptureSettings settings, const ProgramOptions& options) {
  const KernelFilter checked(settings.kernel_pattern);
  check_snapshot_destination(settings.snapshot, settings.overwrite);
  settings.snapshot = fs::weakly_canonical(fs::absolute(settings.snapshot));
  if (!settings.snapshot.has_filename()) {
    settings.snapshot = settings.snapshot.parent_path();
  }
  check_parent_is_writable(settings.snapshot);
  check_rank_destinations(settings.snapshot, settings.overwrite);

  const TemporaryFolder folder;
  const ControlFolder control(folder.path());
  control.write_settings(settings);
  Command command{.arguments = settings.program,
                  .environment = {{"CUDA_INJECTION64_PATH", find_injected_library()},
                                  {control_folder_variable, folder.path()}}};
  if (!settings.nvtx_range.empty()) {
    command.environment["NVTX_INJECTION64_PATH"] = find_injected_library();
  }
  if (const fs::path watcher = find_injected_library().replace_filename("libptxstep_audit.so");
      options.watch_nvrtc && fs::exists(watcher)) {
    const auto others = environment_variable("LD_AUDIT");
    command.environment["LD_AUDIT"] = watcher.string() + (others ? ":" + *others : "");
    // A kernel that CuPy takes from its cache on disk is never shown to NVRTC.
    command.environment["CUPY_CACHE_IN_MEMORY"] = "1";
  }
  if (options.exact_bounds) {
    command.environment.merge(environment_without_pooling(folder.path()));
  }
  if (options.output_to_standard_error) {
    command.descriptors[STDOUT_FILENO] = STDERR_FILENO;
  }
  CaptureResult result;
  {
    Process program(command);
    const SignalRelay relay(program.id());
    result.status = wait_with_progress(program, control);
  }

  std::vector<fs::path> abandoned;
  for (const CaptureEvent& event : control.events()) {
    switch (event.kind) {
      case CaptureEventKind::Attached:
        result.used_cuda = true;
        break;
      case CaptureEventKind::Kernel:
        result.kernels.push_back(event.text);
        break;
      case CaptureEventKind::Snapshot:
        result.snapshots.emplace_back(event.text);
        break;
      case CaptureEventKind::Abandoned:
        abandoned.emplace_back(event.text);
        break;
      case CaptureEventKind::Fault:
        result.faulted.emplace_back(event.text);
        break;
      case CaptureEventKind::TookOff:
        result.unwaited_processes.insert(event.text);
        break;
      case CaptureEventKind::Landed:
        result.unwaited_processes.erase(event.text);
        break;
      case CaptureEventKind::Warning:
        result.warnings.push_back(event.text);
        break;
    }
  }
  for (const fs::path& snapshot : result.snapshots) {
    try {
      if (std::ranges::count(abandoned, snapshot) == 0) {
        finish_if_whole(snapshot);
      }
    } catch (const Error& error) {
      fmt::print(stderr, "ptxstep: warning: {}\n", printable_message(error.what()));
      result.warnings.emplace_back(error.what());
    }
  }
  return result;
}

}  // namespace ptxstep
