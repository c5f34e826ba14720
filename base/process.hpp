#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <sys/types.h>

#include "base/files.hpp"

namespace ptxstep {

/// Variables to set on top of this process's own, or with no value to take away.
using Environment = std::map<std::string, std::optional<std::string>>;

struct Command {
  std::vector<std::string> arguments;  ///< The first is looked up on PATH.
  Environment environment;
  std::map<int, int> descriptors;  ///< The child's number, and ours.
};

struct ExitStatus {
  int code = 0;
  int signal = 0;  ///< Not 0 if a signal ended it.
};

/// "exit status 3", or "signal 11 (Segmentation fault)".
std::string to_string(const ExitStatus& status);

/// A child process. It is killed if it is still running when this goes.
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
