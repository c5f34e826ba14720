#pragma once

#include "replay/diff/diff.hpp"

namespace ptxstep {

/// How the two sides of a diff are lined up.
enum class LineUp : std::uint8_t {
  Automatic,  ///< By operator if both sides have operators and no view is given.
  ByOperator,
  ByLaunch,
};

/// Compares two snapshots. `launches` selects among a's, and chooses each operator that has one of
/// them. Throws InputError if they cannot be lined up as asked.
Report diff_snapshots_by(LineUp line_up, const Snapshot& a, const Snapshot& b,
                         const CompareOptions& options, LaunchRange launches = {});

}  // namespace ptxstep
