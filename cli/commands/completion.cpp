#include <iostream>

#include "cli/help/help.hpp"

namespace ptxstep {
namespace {

int execute_completion(const Arguments& arguments) {
  std::cout << completion_script(arguments.operands().front(), all_commands());
  return 0;
}

}  // namespace

CliCommand completion_command_line() {
  return {.name = "completion",
          .summary = "print a script that gives a shell completion for ptxstep",
          .operands = "bash|zsh|fish",
          .min_operands = 1,
          .max_operands = 1,
          .example = "source <(ptxstep completion bash)",
          .run = execute_completion};
}

}  // namespace ptxstep
