#pragma once

#include "ptx/exec/machine/state.hpp"

namespace ptxstep::ptx {

/// Moves a path that is at a call into the function that its first lane names.
void enter_function(Warp& warp, Path& path);

/// Moves a path from a return to the op after its call.
void leave_function(Warp& warp, Path& path);

/// Where a lane's argument or result lies on its stack.
MutableByteSpan frame_bytes(Warp& warp, unsigned lane, Slot frame, const FrameRange& range);

}  // namespace ptxstep::ptx
