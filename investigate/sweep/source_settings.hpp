#pragma once

#include <string>
#include <vector>

#include "investigate/sweep/runner.hpp"
#include "investigate/sweep/sweep.hpp"

namespace ptxstep::sweep {

/// Gives the table its rows that rebuild the source. Returns notes for the reader.
std::vector<std::string> run_source_settings(const Launch& launch, const SweepOptions& options,
                                             int ptx_architecture, Runner& runner, Table& table);

}  // namespace ptxstep::sweep
