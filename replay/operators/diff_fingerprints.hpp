#pragma once

#include "replay/result/report.hpp"
#include "snapshot/format/snapshot.hpp"

namespace ptxstep {

/// Finds the first operator whose outputs differ between two `capture --fingerprint` runs, and
/// follows the error until that operator runs again. An estimated error of up to `rtol` times the
/// norm is tolerated. In the report, a launch's number counts all the launches of its program.
Report diff_fingerprints(const Snapshot& a, const Snapshot& b, double rtol);

/// What two runs' outputs must have in common to be paired. Lines go by their text, which an edit
/// elsewhere in the file leaves alone.
std::string fingerprint_key(const Operator& step, const Tensor& tensor);

}  // namespace ptxstep
