#include <iostream>

#include "base/error.hpp"
#include "base/own_files.hpp"
#include "cli/common/command.hpp"

namespace ptxstep {
namespace {

int execute_examples(const Arguments& /*arguments*/) {
  const auto folder = find_examples();
  if (!folder) {
    throw SystemError("the examples belong in {}, and are not there",
                      (own_folder().parent_path() / "share/ptxstep/examples").string());
  }
  std::cout << folder->string() << '\n';
  return 0;
}

}  // namespace

CliCommand examples_command_line() {
  return {.name = "examples",
          .summary = "print the folder that holds the examples",
          .example = "cp -r \"$(ptxstep examples)\" .",
          .run = execute_examples};
}

}  // namespace ptxstep
