#include "cli/common/line_editor.hpp"

#include <clocale>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <memory>

#include <editline/readline.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/text.hpp"

namespace ptxstep {
namespace {

LineEditor* current_editor = nullptr;

std::optional<fs::path> state_folder() {
  if (const auto state = environment_variable("XDG_STATE_HOME")) {
    return fs::path(*state) / "ptxstep";
  }
  if (const auto home = environment_variable("HOME")) {
    return fs::path(*home) / ".local/state/ptxstep";
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> read_plain_line() {
  std::string line;
  std::clearerr(stdin);
  int character = std::getchar();
  for (; character != EOF && character != '\n'; character = std::getchar()) {
    line.push_back(static_cast<char>(character));
  }
  if (std::ferror(stdin) != 0 || (character == EOF && line.empty())) {
    return std::nullopt;
  }
  return line;
}

LineEditor::LineEditor(const std::string& history_name, Completer completer)
    : completer_(std::move(completer)) {
  std::setlocale(LC_CTYPE, "");
  rl_completion_entry_function = next_completion;
  ::rl_initialize();
  current_editor = this;
  if (const auto folder = state_folder()) {
    try {
      std::error_code ignored;
      fs::create_directories(folder->parent_path(), ignored);
      ::mkdir(folder->c_str(), 0700);
      load_history(*folder / history_name);
    } catch (const Error& error) {
      std::cerr << "ptxstep: warning: no history is kept: " << printable(error.what()) << '\n';
    }
  }
}

LineEditor::~LineEditor() { current_editor = nullptr; }

void LineEditor::load_history(const fs::path& path) {
  constexpr std::size_t max_lines = 1000;
  const std::string text = fs::is_regular_file(fs::status(path)) ? read_file(path) : "";
  std::vector<std::string_view> lines = split(text, '\n');
  std::erase(lines, "");
  std::string kept;
  for (std::size_t i = lines.size() - std::min(lines.size(), max_lines); i < lines.size(); ++i) {
    last_line_ = lines[i];
    ::add_history(last_line_.c_str());
    kept += last_line_ + '\n';
  }
  if (lines.size() > 2 * max_lines) {
    write_file(path, kept, 0600);
  }
  // Each line is appended as it is typed, so that concurrent sessions lose no history.
  history_ = File::open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);
}

void LineEditor::remember(const std::string& line) {
  if (trim(line).empty() || line == last_line_) {
    return;
  }
  last_line_ = line;
  ::add_history(line.c_str());
  try {
    if (history_) {
      history_->write(bytes_of(line + '\n'));
    }
  } catch (const SystemError&) {
    history_.reset();
  }
}

char* LineEditor::next_completion(const char* start, int matches_so_far) {
  std::vector<std::string>& matches = current_editor->matches_;
  if (matches_so_far == 0) {
    matches = current_editor->completer_(rl_line_buffer != nullptr ? rl_line_buffer : "");
    std::erase_if(matches, [&](const std::string& word) { return !word.starts_with(start); });
  }
  const auto next = static_cast<std::size_t>(matches_so_far);
  return next < matches.size() ? ::strdup(matches[next].c_str()) : nullptr;
}

std::optional<std::string> LineEditor::read(const std::string& prompt) {
  const std::unique_ptr<char, decltype(&std::free)> line(::readline(prompt.c_str()), std::free);
  if (!line) {
    return std::nullopt;
  }
  remember(line.get());
  return line.get();
}

}  // namespace ptxstep
