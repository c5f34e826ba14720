#include <iostream>

#include "cli/help/help.hpp"

namespace ptxstep {
namespace {

int execute_manual(const Arguments& /*arguments*/) {
  std::cout << manual_page(all_commands());
  return 0;
}

}  // namespace

CliCommand manual_command_line() {
  return {.name = "manual",
          .summary = "print the man page",
          .example = "ptxstep manual | man -l -",
          .run = execute_manual};
}

}  // namespace ptxstep
