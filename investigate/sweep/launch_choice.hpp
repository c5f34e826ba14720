#pragma once

#include <string>
#include <vector>

#include "investigate/sweep/sweep.hpp"

namespace ptxstep::sweep {

/// The launch that was asked for, or the only one, or the first that does not replay as recorded,
/// which gets a note. Throws InputError if there is no such launch.
std::uint64_t choose_launch(const Snapshot& snapshot, const SweepOptions& options,
                            std::vector<std::string>& notes);

}  // namespace ptxstep::sweep
