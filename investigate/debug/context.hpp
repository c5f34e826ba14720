#pragma once

#include <deque>
#include <iosfwd>
#include <list>

#include "investigate/debug/search.hpp"
#include "investigate/debug/session.hpp"
#include "investigate/debug/symbols.hpp"

namespace ptxstep::debug {

struct Display {
  std::uint64_t number = 0;
  std::string text;
  std::string format;
};

/// Lines that `list` has shown, or is to show.
struct ListedLines {
  const Listing* listing = nullptr;
  std::uint32_t first = 1;
  std::uint32_t last = 0;
};

/// The state that the commands of one session share.
struct Context {
  Context(const Launch& recorded, std::ostream& output, const SessionOptions& options);

  ThreadView thread() const { return {timeline, focus}; }
  /// The stack of the thread in focus, from the outermost frame to the selected frame.
  Stack visible_stack() const;
  Scope scope() const;
  Expression parse(std::string_view text) const { return parse_expression(text, symbols); }

  /// Prints a line. The text may come from the snapshot, so it is made safe for a terminal.
  void say(std::string_view line) const;
  /// "block (3,0,0) thread (5,0,0)".
  std::string describe(const ThreadId& id) const;
  /// "scale at scale.cu:12".
  std::string describe(const Frame& at) const;
  /// The innermost frame at an instruction.
  Frame frame_at(std::uint32_t instruction) const;
  std::string source_line(const SourcePlace& place) const;
  std::string ptx_line(std::uint32_t instruction, bool is_current) const;
  /// Prints the frame's source line, and also its PTX if `with_ptx` is set or there is no source.
  void show_lines(const Frame& at, bool with_ptx) const;

  Launch launch;
  ptx::Program program;
  CodeMap code;
  Timeline timeline;
  Sources sources;
  Symbols symbols;
  std::ostream& out;
  Waiter waiter;

  ThreadId focus;
  std::size_t frame = 0;  ///< The selected frame, counted from the innermost.
  bool has_run = false;
  bool was_chosen = false;  ///< A thread was chosen before any run, so `run` starts there.
  bool has_found_fault = false;
  bool has_quit = false;
  bool prints_all = false;

  std::list<StopPoint> points;
  std::uint64_t last_point_number = 0;
  std::uint64_t point_stopped_at = 0;
  StopPoint* collecting_commands = nullptr;
  std::deque<std::string> queued_commands;

  std::vector<Display> displays;
  std::uint64_t last_display_number = 0;
  std::optional<Hit> last_writer;
  std::optional<Value> next_examined;
  ListedLines listed;
};

}  // namespace ptxstep::debug
