#pragma once

#include "snapshot/model/outcome.hpp"

namespace ptxstep {

/// What a replay of only some blocks should give: the recorded outcome in the bytes that those
/// blocks change, and the inputs elsewhere. `control` is the recorded code's run of the same
/// blocks, which shows the stores that changed code has lost.
Outcome expected_of_chosen_blocks(const Launch& launch, const Outcome& recorded,
                                  const Outcome& replayed, const Outcome* control = nullptr);

}  // namespace ptxstep
