#include "cli/help/help.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

namespace ptxstep {

std::string synopsis(const CliCommand& command) {
  return std::string(trim(fmt::format("ptxstep {} [OPTIONS] {}", command.name, command.operands)));
}

std::string general_help(const std::vector<CliCommand>& commands) {
  std::vector<std::vector<std::string>> rows;
  rows.reserve(commands.size());
  for (const CliCommand& command : commands) {
    rows.push_back({command.name, command.summary});
  }
  return "ptxstep catches a CUDA kernel launch, replays it anywhere, and finds where it goes "
         "wrong.\n\n"
         "usage: ptxstep COMMAND [OPTIONS]\n"
         "       ptxstep --version\n\n" +
         format_table(rows) +
         "\n`ptxstep COMMAND --help` gives a command's options.\n"
         "Exit status: 0 same or clean, 1 a difference or a finding, 2 could not do it.\n\n"
         "example: " +
         commands.front().example + '\n';
}

std::string command_help(const CliCommand& command) {
  std::vector<std::vector<std::string>> rows;
  rows.reserve(command.options.size());
  for (const Option& option : command.options) {
    const std::string letter = short_name(option);
    rows.push_back({fmt::format("{:4}--{} {}", letter.empty() ? "" : "-" + letter + ",",
                                long_name(option), option.value),
                    option.help});
  }
  return fmt::format("{}\n\nusage: {}\n\n{}\nexample: {}\n", command.summary, synopsis(command),
                     format_table(rows), command.example);
}

}  // namespace ptxstep
