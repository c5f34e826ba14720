#pragma once

#include "snapshot/model/launch.hpp"

namespace ptxstep {

/// If the finding is a failed assert, and an index in the launch's recorded inputs is out of range,
/// adds the value, its place and the limit. Any other finding, or one that already names a tensor,
/// is left as it is.
void explain_index_assert(const Launch& launch, Finding& finding);

}  // namespace ptxstep
