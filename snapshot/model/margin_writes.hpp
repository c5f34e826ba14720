#pragma once

#include "snapshot/model/outcome.hpp"

namespace ptxstep {

/// Adds an out-of-bounds finding for each margin that the launch changed, in terms of the tensor
/// beside it. A write that the outcome already reports is not added again.
void add_margin_writes(const Launch& launch, Outcome& outcome);

}  // namespace ptxstep
