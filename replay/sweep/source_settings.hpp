#pragma once

#include <string>
#include <vector>

#include "replay/sweep/runner.hpp"
#include "replay/sweep/sweep.hpp"

namespace ptxstep::sweep {

/// Gives the table its rows that rebuild the source. Returns notes for the reader.
std::vector<std::string> run_source_settings(const Launch& launch, const SweepOptions& options,
                                             int ptx_architecture, Runner& runner, Table& table);

}  // namespace ptxstep::sweep
