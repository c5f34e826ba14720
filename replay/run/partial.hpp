#pragma once

#include "harness/model/outcome.hpp"

namespace ptxstep {

/// What a replay of only some blocks should give: the recorded outcome in the bytes that it
/// changed, and the inputs elsewhere.
Outcome expected_of_chosen_blocks(const Launch& launch, const Outcome& recorded,
                                  const Outcome& replayed);

}  // namespace ptxstep
