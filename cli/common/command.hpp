#pragma once

#include <string>
#include <vector>

#include "cli/common/arguments.hpp"

namespace ptxstep {

struct CliCommand {
  std::string name;
  std::string summary;
  std::string operands;  ///< As the usage line shows them.
  std::size_t min_operands = 0;
  std::size_t max_operands = 0;
  std::vector<Option> options;
  std::string example;
  /// Returns the exit status, or the negated signal that this process should end by.
  int (*run)(const Arguments&) = nullptr;
  /// Set if a child program or a prompt uses the terminal, so no progress line may be drawn.
  bool shares_terminal = false;
};

CliCommand run_command_line();
CliCommand capture_command_line();
CliCommand show_command_line();
CliCommand replay_command_line();
CliCommand diff_command_line();
CliCommand sweep_command_line();
CliCommand vote_command_line();
CliCommand shrink_command_line();
CliCommand debug_command_line();
CliCommand step_command_line();
CliCommand pack_command_line();
CliCommand export_command_line();
CliCommand doctor_command_line();
CliCommand examples_command_line();
CliCommand completion_command_line();
CliCommand manual_command_line();

/// In the order that help lists them, each with `--help` among its options.
std::vector<CliCommand> all_commands();

}  // namespace ptxstep
