#pragma once

#include "investigate/shrink/trials.hpp"

namespace ptxstep::shrink {

/// The launch with as few of its blocks as meet the goal. The trials must run on the CPU.
Launch cut_blocks(const Launch& launch, Trials& trials);

}  // namespace ptxstep::shrink
