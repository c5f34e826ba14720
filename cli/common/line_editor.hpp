#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"

namespace ptxstep {

/// Reads a terminal's lines through libedit, or plainly on a machine that lacks it. libedit has one
/// state for the process, so there is one of these at a time.
class LineEditor {
 public:
  /// Gives the words that could finish the last one of a line.
  using Completer = std::function<std::vector<std::string>(std::string_view)>;

  /// The history is kept under that name among the user's own state.
  LineEditor(const std::string& history_name, Completer completer);
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;
  ~LineEditor();

  /// Nothing at the end of input, or if a signal came first.
  std::optional<std::string> read(const std::string& prompt);

 private:
  static char* next_completion(const char* start, int matches_so_far);
  void load_history(const fs::path& path);
  void remember(const std::string& line);

  Completer completer_;
  std::vector<std::string> matches_;
  char* (*read_line_)(const char*) = nullptr;
  int (*add_history_)(const char*) = nullptr;
  char** line_so_far_ = nullptr;
  std::optional<File> history_;
  std::string last_line_;
};

/// A line of standard input. Nothing at its end, or if a signal came first.
std::optional<std::string> read_plain_line();

}  // namespace ptxstep
