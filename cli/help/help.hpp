#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/common/command.hpp"

// Help, the man page and completion are generated from the command table, so they cannot go stale.

namespace ptxstep {

/// "ptxstep diff [OPTIONS] A B".
std::string synopsis(const CliCommand& command);

std::string general_help(const std::vector<CliCommand>& commands);
std::string command_help(const CliCommand& command);

/// ptxstep(1), in roff.
std::string manual_page(const std::vector<CliCommand>& commands);

/// Throws InputError unless the shell is bash, zsh or fish.
std::string completion_script(std::string_view shell, const std::vector<CliCommand>& commands);

}  // namespace ptxstep
