#include "capture/record/supervisor.hpp"

#include <algorithm>
#include <array>
#include <csignal>

#include <unistd.h>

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

void check_parent_is_writable(const fs::path& snapshot) {
  fs::path existing = snapshot;
  std::error_code error;
  while (!fs::exists(existing, error) && existing.has_relative_path()) {
    existing = existing.parent_path();
  }
  if (!fs::is_directory(existing, error) || ::access(existing.c_str(), W_OK) != 0) {
    throw InputError("{}: cannot create the snapshot: {} is not a folder that can be written",
                     snapshot.string(), existing.string());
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

}  // namespace

fs::path find_injected_library() {
  constexpr std::string_view name = "libptxstep_inject.so";
  for (const char* relative : {".", "../lib/ptxstep"}) {
    if (const fs::path path = own_folder() / relative / name; fs::exists(path)) {
      return fs::canonical(path);
    }
  }
  throw SystemError("capturing needs {}, which belongs beside ptxstep in {}", name,
                    own_folder().string());
}

CaptureResult capture_program(CaptureSettings settings, bool output_to_standard_error) {
  const KernelFilter checked(settings.kernel_pattern);
  check_snapshot_destination(settings.snapshot, settings.overwrite);
  settings.snapshot = fs::weakly_canonical(fs::absolute(settings.snapshot));
  if (!settings.snapshot.has_filename()) {
    settings.snapshot = settings.snapshot.parent_path();
  }
  check_parent_is_writable(settings.snapshot);

  const TemporaryFolder folder;
  const ControlFolder control(folder.path());
  control.write_settings(settings);
  Command command{.arguments = settings.program,
                  .environment = {{"CUDA_INJECTION64_PATH", find_injected_library()},
                                  {control_folder_variable, folder.path()}}};
  if (output_to_standard_error) {
    command.descriptors[STDOUT_FILENO] = STDERR_FILENO;
  }
  CaptureResult result;
  {
    Process program(command);
    const SignalRelay relay(program.id());
    result.status = program.wait();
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
      fmt::print(stderr, "ptxstep: warning: {}\n", error.what());
      result.warnings.emplace_back(error.what());
    }
  }
  return result;
}

}  // namespace ptxstep
