#pragma once

#include <string>
#include <vector>

#include "investigate/sweep/sweep.hpp"

namespace ptxstep::sweep {

/// Returns the requested launch, the only launch, or else the first that does not replay as
/// recorded. The last case adds a note. Throws InputError if there is no such launch.
std::uint64_t choose_launch(const Snapshot& snapshot, const SweepOptions& options,
                            std::vector<std::string>& notes);

}  // namespace ptxstep::sweep
