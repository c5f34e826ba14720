#pragma once

#include "ptx/exec/lower/decoder.hpp"
#include "ptx/exec/math/video.hpp"

namespace ptxstep::ptx {

/// An operation on both 16-bit halves. `slots` are the destination and two sources.
void emit_on_halves(Decoder& d, math::VideoOperation operation, Type half,
                    const std::array<Slot, 3>& slots);

}  // namespace ptxstep::ptx
