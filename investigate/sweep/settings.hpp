#pragma once

#include <string>
#include <vector>

#include "investigate/sweep/runner.hpp"
#include "investigate/sweep/sweep.hpp"

namespace ptxstep::sweep {

/// Gives the table a row for each setting, and runs the checkers. Returns notes for the reader.
std::vector<std::string> run_settings(const Launch& launch, const SweepOptions& options,
                                      Runner& runner, Table& table);

}  // namespace ptxstep::sweep
