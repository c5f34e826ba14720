#pragma once

#include "ptx/exec/machine/state.hpp"

namespace ptxstep::ptx {

/// Moves a path from a call into the callee, whose address is read from the path's first lane.
void enter_function(Warp& warp, Path& path);

/// Moves a path from a return to the op after its call.
void leave_function(Warp& warp, Path& path);

/// Returns the bytes of an argument or a result on a lane's stack.
MutableByteSpan frame_bytes(Warp& warp, unsigned lane, Slot frame, const FrameRange& range);

}  // namespace ptxstep::ptx
