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
  std::vector<SourceFile> sources;         ///< For code whose snapshot does not hold them.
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

  /// Runs one line, and the commands of any breakpoint that it comes to. Throws Error.
  void execute(std::string_view line);
  /// Runs a file's lines, up to the first that fails.
  void execute_file(const fs::path& path);
  /// What an empty line at a prompt does.
  void repeat();

  /// The words that could finish the last one of a line.
  std::vector<std::string> completions(std::string_view line) const;
  /// It is taking the lines of a `commands`.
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
