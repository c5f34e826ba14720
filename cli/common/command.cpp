#include "cli/common/command.hpp"

namespace ptxstep {

std::vector<CliCommand> all_commands() {
  std::vector<CliCommand> commands;
  for (const auto describe : {
           run_command_line,
           capture_command_line,
           show_command_line,
           replay_command_line,
           diff_command_line,
           step_command_line,
           debug_command_line,
           sweep_command_line,
           vote_command_line,
           shrink_command_line,
           pack_command_line,
           export_command_line,
           doctor_command_line,
           examples_command_line,
           completion_command_line,
           manual_command_line,
       }) {
    commands.push_back(describe());
    commands.back().options.push_back(
        {"h,help", "", "print this command's options, and an example"});
  }
  return commands;
}

}  // namespace ptxstep
