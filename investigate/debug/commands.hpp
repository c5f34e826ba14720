#pragma once

#include <string_view>
#include <vector>

#include "investigate/debug/context.hpp"

namespace ptxstep::debug {

/// What follows a command's name, as in `print/x %r4`.
struct Request {
  std::string_view format;
  std::string_view text;
};

struct Command {
  enum class Repeat : std::uint8_t { Never, Whole, WithoutText };

  std::string_view names;  ///< The full name, then its aliases, separated by spaces.
  std::string_view operands;
  std::string_view help;
  void (*run)(Context&, const Request&) = nullptr;
  Repeat repeat = Repeat::Never;  ///< What an empty line does after this command.
};

using Commands = std::vector<Command>;

Commands motion_commands();
Commands focus_commands();
Commands point_commands();
Commands data_commands();
Commands listing_commands();

// What `info` can show.
void show_points(Context& context, const Request& request);
void show_threads(Context& context, const Request& request);
void show_registers(Context& context, const Request& request);
void show_parameters(Context& context, const Request& request);
void show_memory(Context& context, const Request& request);
void show_displays(Context& context, const Request& request);
void show_place(Context& context, const Request& request);

/// Removes the first word from `text` and returns it.
std::string_view take_word(std::string_view& text);
/// Parses a number of at least 1. Returns `fallback` if the text is empty.
std::uint64_t parse_count(std::string_view text, std::uint64_t fallback);
/// Formats ascending numbers as ranges, such as "0-3,8".
std::string describe_numbers(const std::vector<std::uint32_t>& rising);

/// Parses "3", "3,1" or "(3,1,0)". A single number is a linear index, with x varying fastest.
Dim3 parse_block(const Context& context, std::string_view text);
std::uint32_t parse_thread(const Context& context, std::string_view text);

/// A breakpoint at a line, FILE:LINE, ptx:LINE, a function or a label.
StopPoint breakpoint_at(const Context& context, std::string_view location);
/// Returns the source file that a line number without a file name refers to.
std::uint64_t current_file(const Context& context);
/// The register or memory that an expression names.
Watched watched_by(const Context& context, std::string_view expression);

/// Moves the timeline to just before the thread's first instruction.
SearchResult go_to_beginning(Context& context, const ThreadId& thread);
/// Moves the focus to where a search stopped, and prints the reason for the stop.
void report_stop(Context& context, const SearchResult& result, bool with_ptx);
/// Prints the location of the thread in focus, and then the `display` expressions.
void report_place(Context& context, std::string_view headline, bool with_ptx);
/// Names the element or register that a watchpoint hit accessed, such as "y[3]" or "%r4".
std::string name_of_touched(const Context& context, const Hit& hit);

}  // namespace ptxstep::debug
