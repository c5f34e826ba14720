#pragma once

#include "snapshot/model/launch.hpp"

namespace ptxstep::shrink {

/// Returns the launch with nothing of the user's program in its operator: no module, no lines, and
/// no names but PyTorch's own. The tensors keep their types and shapes.
Launch with_operator_redacted(Launch launch);

}  // namespace ptxstep::shrink
