#include <algorithm>
#include <csignal>
#include <iostream>

#include <sys/resource.h>

#include "base/escape.hpp"
#include "base/progress.hpp"
#include "base/scratch_path.hpp"
#include "base/text.hpp"
#include "cli/common/colour.hpp"
#include "cli/common/command.hpp"
#include "cli/help/help.hpp"
#include "harness/gpu/worker.hpp"
#include "report/render/render.hpp"

namespace ptxstep {
namespace {

constexpr int could_not_do_it = 2;

int dispatch_command(std::vector<std::string> words) {
  const std::vector<CliCommand> commands = all_commands();
  if (words.empty()) {
    std::cerr << general_help(commands);
    return could_not_do_it;
  }
  if (words[0] == "help" && words.size() == 2) {
    words = {words[1], "--help"};
  }
  if (words[0] == "--help" || words[0] == "-h" || words[0] == "help" || words[0] == "--version") {
    std::cout << (words[0] == "--version" ? "ptxstep " PTXSTEP_VERSION "\n"
                                          : general_help(commands));
    return 0;
  }
  const auto command = std::ranges::find(commands, words[0], &CliCommand::name);
  if (command == commands.end()) {
    std::vector<std::string> names;
    std::ranges::transform(commands, std::back_inserter(names), &CliCommand::name);
    throw InputError("there is no command '{}'{} (the commands are {})", words[0],
                     did_you_mean(words[0], names), join(names, ", "));
  }

  const Arguments arguments(command->options, {words.begin() + 1, words.end()});
  if (arguments.has("help")) {
    std::cout << command_help(*command);
    return 0;
  }
  const std::vector<std::string>& operands = arguments.operands();
  if (operands.size() < command->min_operands) {
    throw InputError("{} needs more arguments\nusage: {}", command->name, synopsis(*command));
  }
  if (operands.size() > command->max_operands) {
    throw InputError("'{}' is one argument too many\nusage: {}", operands[command->max_operands],
                     synopsis(*command));
  }
  if (!command->shares_terminal) {
    show_progress();
  }
  return command->run(arguments);
}

int report_failure(const std::string& message, const std::vector<std::string>& words) {
  std::cerr << error_prefix() << printable_message(message) << '\n';
  if (std::count(words.begin(), std::ranges::find(words, "--"), "--json") != 0) {
    std::cout << render_error_json(message);
  }
  return could_not_do_it;
}

int run_ptxstep(const std::vector<std::string>& words) {
  try {
    if (words.size() == 2 && words[0] == gpu_worker_argument) {
      serve_as_gpu_worker(static_cast<int>(parse_unsigned(words[1]).value_or(0)));
    }
    use_own_executable_as_gpu_worker();
    ScratchPath::remove_all_on_signals();
    const int status = dispatch_command(words);
    if (!std::cout.flush()) {
      throw SystemError("cannot write to standard output");
    }
    return status;
  } catch (const InternalError& error) {
    return report_failure(
        fmt::format("internal error, which is a bug in ptxstep: {}", error.what()), words);
  } catch (const std::bad_alloc&) {
    return report_failure("out of memory", words);
  } catch (const std::exception& error) {
    return report_failure(error.what(), words);
  }
}

/// Dies of the captured program's signal, but leaves no core file to overwrite the program's.
int end_by_signal(int signal) {
  const rlimit no_core{};
  ::setrlimit(RLIMIT_CORE, &no_core);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
  return 128 + signal;
}

}  // namespace
}  // namespace ptxstep

// NOLINTNEXTLINE(bugprone-exception-escape): only reporting an error as JSON can throw here.
int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  // A job runner may have left SIGCHLD ignored, which would discard every child's exit status.
  std::signal(SIGCHLD, SIG_DFL);

  const int status = ptxstep::run_ptxstep(words);
  return status >= 0 ? status : ptxstep::end_by_signal(-status);
}
