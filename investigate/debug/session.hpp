#pragma once

#include <atomic>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "replay/buffers/buffer_types.hpp"
#include "snapshot/model/launch.hpp"

namespace ptxstep::debug {

struct SessionOptions {
  ViewChoices views;
  std::vector<SourceFile> sources;         ///< Source files that the snapshot does not hold.
  std::atomic<bool>* interrupt = nullptr;  ///< Set it to stop the command that is running.
  double timeout_seconds = 0;              ///< For each command. Zero for none.
};

struct Context;

/// One launch under the debugger, on the CPU. It begins paused at its first instruction.
class Session {
 public:
  /// Throws UnsupportedError for code that the CPU cannot run.
  Session(const Launch& launch, std::ostream& out, const SessionOptions& options);
  ~Session();

  /// Runs one line, and the commands of any breakpoint that is hit. Throws Error.
  void execute(std::string_view line);
  /// Runs a file's lines, up to the first that fails.
  void execute_file(const fs::path& path);
  /// Repeats the last command if it is repeatable, as an empty line does in gdb.
  void repeat();

  /// Returns the candidates for completing the last word of a line.
  std::vector<std::string> completions(std::string_view line) const;
  /// Whether input lines are being added to a breakpoint's `commands` list.
  bool is_collecting() const;
  bool has_quit() const;
  bool has_found_fault() const;

 private:
  void execute_one(std::string_view line);

  std::unique_ptr<Context> context_;
  std::string repeated_;
  int file_depth_ = 0;
};

}  // namespace ptxstep::debug
