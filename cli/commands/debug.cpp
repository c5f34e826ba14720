#include <atomic>
#include <csignal>
#include <iostream>
#include <iterator>

#include <unistd.h>

#include "base/escape.hpp"
#include "base/text.hpp"
#include "cli/common/command.hpp"
#include "cli/common/line_editor.hpp"
#include "cli/common/shared_options.hpp"
#include "cli/common/snapshot_operand.hpp"
#include "harness/data/text_file.hpp"
#include "investigate/debug/session.hpp"
#include "replay/diff/diff.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {
namespace {

std::atomic<bool> is_interrupted = false;

void catch_interrupts() {
  // SA_RESTART is left out so that Ctrl-C also interrupts the wait for a line of input.
  struct sigaction action{};
  action.sa_handler = [](int) { is_interrupted = true; };
  ::sigaction(SIGINT, &action, nullptr);
}

/// Without --launch, picks the launch whose fault ended the recording, or else the first.
std::size_t launch_to_debug(const Snapshot& snapshot, const Arguments& arguments) {
  const LaunchRange launches = checked_range(snapshot, read_launch_range(arguments));
  if (!arguments.has("launch")) {
    const std::optional<Outcome> last = snapshot.at(snapshot.size() - 1).outcome;
    return !last || last->fault ? snapshot.size() - 1 : 0;
  }
  if (launches.first != launches.last) {
    throw InputError("debug takes one launch: give --launch N");
  }
  return launches.first;
}

debug::SessionOptions read_session_options(const Arguments& arguments) {
  constexpr double default_timeout_seconds = 600;
  debug::SessionOptions options{
      .views = read_view_choices(arguments),
      .interrupt = &is_interrupted,
      .timeout_seconds = arguments.real_number("timeout").value_or(default_timeout_seconds)};
  for (const std::string& path : arguments.all("source")) {
    options.sources.push_back({.name = path, .text = read_text_file(path)});
  }
  return options;
}

/// Returns false if the command failed.
bool attempt_command(const std::function<void()>& command) {
  is_interrupted = false;
  try {
    command();
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    std::cout.flush();
    std::cerr << "error: " << printable_message(error.what()) << '\n';
    return false;
  }
  return static_cast<bool>(std::cout.flush());
}

bool attempt_line(debug::Session& session, const std::string& line) {
  return attempt_command([&] { trim(line).empty() ? session.repeat() : session.execute(line); });
}

bool run_given_commands(debug::Session& session, const Arguments& arguments) {
  std::string choice;
  for (const std::string name : {"block", "thread"}) {
    choice += arguments.has(name) ? fmt::format(" {} {}", name, *arguments.text(name)) : "";
  }
  if (!choice.empty()) {
    session.execute("cuda" + choice);
  }
  bool went_well = true;
  for (const auto& given : arguments.in_order()) {
    if (!session.has_quit() && is_among(given.option, {"ex", "command"})) {
      went_well &= attempt_command([&] {
        given.option == "ex" ? session.execute(given.value) : session.execute_file(given.value);
      });
    }
  }
  return went_well;
}

bool run_piped_commands(debug::Session& session) {
  bool went_well = true;
  for (std::optional<std::string> line; !session.has_quit() && (line = read_plain_line());) {
    if (line->find('\0') != std::string::npos) {
      // UTF-16, as PowerShell saves it, cannot be cut into lines before it is decoded.
      *line += '\n' + std::string(std::istreambuf_iterator(std::cin), {});
    }
    std::string text = decode_text(*line, "standard input");
    if (text.ends_with('\n')) {
      text.pop_back();
    }
    for (const std::string_view command : split(text, '\n')) {
      went_well &= session.has_quit() || attempt_line(session, std::string(command));
    }
  }
  return went_well;
}

void converse(debug::Session& session) {
  LineEditor editor("debug_history",
                    [&](std::string_view line) { return session.completions(line); });
  while (!session.has_quit()) {
    is_interrupted = false;
    if (const auto line = editor.read(session.is_collecting() ? ">" : "(ptxstep) ")) {
      attempt_line(session, *line);
    } else if (is_interrupted) {
      std::cout << "\nQuit\n" << std::flush;
    } else {
      std::cout << "quit\n";
      return;
    }
  }
}

int execute_debug(const Arguments& arguments) {
  if (!is_among(arguments.text("device").value_or("cpu"), {"cpu", "auto"})) {
    throw InputError("debug runs on the CPU only");
  }
  const Snapshot snapshot = open_snapshot_or_spec_to_debug(
      arguments.operands().front(), arguments.real_number("timeout"),
      arguments.has("launch") ? std::optional(read_launch_range(arguments).first) : std::nullopt);
  const std::size_t number = launch_to_debug(snapshot, arguments);
  const Launch launch = snapshot.at(number).launch;
  const debug::SessionOptions options = read_session_options(arguments);
  check_view_choices(options.views, snapshot, {number, number});
  debug::Session session(launch, std::cout, options);
  for (const std::string& gap : launch.gaps) {
    std::cerr << "ptxstep: warning: " << printable(gap) << '\n';
  }
  if (!arguments.has("quiet")) {
    std::cout << printable(fmt::format(
        "Launch {}{} on the CPU: {}, grid {}, block {}.\n", number,
        snapshot.size() > 1 ? fmt::format(" of 0-{}", snapshot.size() - 1) : "",
        display_name(launch.kernel), to_string(launch.shape.grid), to_string(launch.shape.block)));
  }
  catch_interrupts();
  bool went_well = run_given_commands(session, arguments);
  if (!arguments.has("batch") && !session.has_quit()) {
    if (::isatty(STDIN_FILENO) != 0) {
      converse(session);
    } else {
      went_well &= run_piped_commands(session);
    }
  }
  if (!went_well) {
    return 2;
  }
  return session.has_found_fault() ? 1 : 0;
}

}  // namespace

CliCommand debug_command_line() {
  return {
      .name = "debug",
      .summary = "step through a launch on the CPU, forwards and backwards",
      .operands = "SNAP | SPEC.json",
      .min_operands = 1,
      .max_operands = 1,
      .options = {{"launch", "N", "which launch (default: one that faulted, or else the first)"},
                  {"ex", "COMMAND", "run this command first; also -ex, and may be repeated", true},
                  {"x,command", "FILE", "run the commands in this file first"},
                  {"batch", "", "leave after those, without reading standard input", true},
                  {"block", "X[,Y[,Z]]", "begin in this block"},
                  {"thread", "X[,Y[,Z]]", "begin with this thread"},
                  {"as", "[BUFFER=]VIEW", "how to read a buffer, as f32[4x3,ld=8]"},
                  {"source", "FILE", "a source file that the snapshot does not hold"},
                  {"timeout", "SECONDS", "stop a command after this long (600; 0 for never)"},
                  {"device", "cpu", "only the CPU can be debugged"},
                  {"q,quiet", "", "do not say which launch it is", true}},
      .example = "ptxstep debug stpmv.snap -ex 'break 12 if threadIdx.x == 3' -ex run",
      .run = execute_debug,
      .shares_terminal = true};
}

}  // namespace ptxstep
