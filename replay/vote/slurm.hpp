#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ptxstep::vote {

/// The command that runs `worker` under srun, with one task for each GPU that `options` ask for.
/// Quotes and backslashes in them work as in a shell, but nothing is expanded and no shell runs.
/// Throws InputError if they hold anything but options.
std::vector<std::string> srun_command(std::string_view options, const std::string& job_name,
                                      const std::vector<std::string>& worker);

}  // namespace ptxstep::vote
