#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <sys/types.h>

#include "base/files.hpp"

namespace ptxstep {

/// Changes to this process's environment. A variable with no value is removed.
using Environment = std::map<std::string, std::optional<std::string>>;

struct Command {
  std::vector<std::string> arguments;  ///< The first is looked up on PATH.
  Environment environment;
  std::map<int, int> descriptors;  ///< Maps each descriptor of the child to one of ours.
};

struct ExitStatus {
  int code = 0;
  int signal = 0;  ///< The signal that ended the process, or 0.
};

/// "exit status 3", or "signal 11 (Segmentation fault)".
std::string to_string(const ExitStatus& status);

/// A child process. The destructor kills it if it is still running.
class Process {
 public:
  /// Throws InputError if the program cannot be started.
  explicit Process(const Command& command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t id() const { return id_; }
  bool has_ended() const;
  bool ends_within(double seconds) const;
  ExitStatus wait();
  void kill();

 private:
  pid_t id_ = 0;
  std::optional<ExitStatus> status_;
};

struct CommandResult {
  ExitStatus status;
  std::string output;
  std::string errors;
};

/// Runs a command to its end, and returns what it printed.
CommandResult run_command(Command command);

std::optional<fs::path> find_on_path(std::string_view program);
fs::path own_executable();

}  // namespace ptxstep
