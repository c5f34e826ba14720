#pragma once

#include "investigate/shrink/trials.hpp"

namespace ptxstep::shrink {

/// Cuts a launch to as few blocks as still meet the goal. The trials must run on the CPU.
Launch cut_blocks(const Launch& launch, Trials& trials);

}  // namespace ptxstep::shrink
