#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"

namespace ptxstep {

/// Reads lines from a terminal with libedit. Its state is global, so only one LineEditor may exist
/// at a time.
class LineEditor {
 public:
  /// Returns the completions of a line's last word.
  using Completer = std::function<std::vector<std::string>(std::string_view)>;

  /// The history is kept in the file `history_name`, in the user's XDG state folder.
  LineEditor(const std::string& history_name, Completer completer);
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;
  ~LineEditor();

  /// Returns nullopt at the end of input, or if a signal interrupts the read.
  std::optional<std::string> read(const std::string& prompt);

 private:
  static char* next_completion(const char* start, int matches_so_far);
  void load_history(const fs::path& path);
  void remember(const std::string& line);

  Completer completer_;
  std::vector<std::string> matches_;
  std::optional<File> history_;
  std::string last_line_;
};

/// Reads a line of standard input. Returns nullopt at its end, or if a signal interrupts the read.
std::optional<std::string> read_plain_line();

}  // namespace ptxstep
