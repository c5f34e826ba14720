#include "base/process.hpp"

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <thread>

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.hpp"

namespace ptxstep {
namespace {

constexpr int unknown_exit_status = 255;

std::vector<char*> null_terminated_list(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) {
    pointers.push_back(text.data());
  }
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_with(const Environment& changes) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!changes.contains(std::string(split(*entry, '=').front()))) {
      entries.emplace_back(*entry);
    }
  }
  for (const auto& [name, value] : changes) {
    if (value) {
      entries.push_back(fmt::format("{}={}", name, *value));
    }
  }
  return entries;
}

}  // namespace

std::string to_string(const ExitStatus& status) {
  return status.signal == 0
             ? fmt::format("exit status {}", status.code)
             : fmt::format("signal {} ({})", status.signal, strsignal(status.signal));
}

Process::Process(const Command& command) {
  std::vector<std::string> arguments = command.arguments;
  std::vector<std::string> environment = environment_with(command.environment);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  // Duplicate to high numbers first, so that one dup2 cannot close the source of a later one.
  std::vector<File> copies;
  for (const auto& [theirs, ours] : command.descriptors) {
    copies.emplace_back(::fcntl(ours, F_DUPFD_CLOEXEC, 16), "a child's descriptor");
    posix_spawn_file_actions_adddup2(&actions, copies.back().descriptor(), theirs);
  }
  const int error = posix_spawnp(&id_, arguments.at(0).c_str(), &actions, nullptr,
                                 null_terminated_list(arguments).data(),
                                 null_terminated_list(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    errno = error;
    throw InputError("{}: cannot run it: {}", arguments[0], last_system_error());
  }
}

Process::~Process() { kill(); }

bool Process::has_ended() const {
  siginfo_t ended{};
  return status_ || ::waitid(P_PID, id_, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 ||
         ended.si_pid != 0;
}

bool Process::ends_within(double seconds) const {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  while (!has_ended()) {
    if (std::chrono::steady_clock::now() > deadline) {
      return false;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return true;
}

ExitStatus Process::wait() {
  if (!status_) {
    int raw = 0;
    if (TEMP_FAILURE_RETRY(::waitpid(id_, &raw, 0)) < 0) {
      // Where SIGCHLD is ignored, the system keeps no status. That must not pass for success.
      status_ = ExitStatus{.code = unknown_exit_status};
      return *status_;
    }
    status_ = WIFSIGNALED(raw) ? ExitStatus{.signal = WTERMSIG(raw)}
                               : ExitStatus{.code = WEXITSTATUS(raw)};
  }
  return *status_;
}

void Process::kill() {
  if (!status_) {
    ::kill(id_, SIGKILL);
    wait();
  }
}

CommandResult run_command(Command command) {
  const File output = File::anonymous();
  const File errors = File::anonymous();
  command.descriptors[STDOUT_FILENO] = output.descriptor();
  command.descriptors[STDERR_FILENO] = errors.descriptor();
  const ExitStatus status = Process(command).wait();
  return {.status = status, .output = output.text_from(0), .errors = errors.text_from(0)};
}

std::optional<fs::path> find_on_path(std::string_view program) {
  const std::string path = environment_variable("PATH").value_or("");
  for (const std::string_view folder : split(path, ':')) {
    fs::path candidate = fs::path(folder) / program;
    if (!folder.empty() && ::access(candidate.c_str(), X_OK) == 0) {
      return candidate;
    }
  }
  return std::nullopt;
}

fs::path own_executable() { return fs::read_symlink("/proc/self/exe"); }

}  // namespace ptxstep
