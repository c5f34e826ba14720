#pragma once

#include "ptx/exec/program/op.hpp"

namespace ptxstep::ptx {

/// Loads and stores of one 32-bit word a lane are most of a kernel's time, so they have handlers
/// written with the host's vector instructions. Those pass whatever is unusual on to these.
[[gnu::noinline]] void load_words_slowly(const Op& op, Warp& warp, LaneMask lanes);
[[gnu::noinline]] void store_words_slowly(const Op& op, Warp& warp, LaneMask lanes);

Handler word_load_handler();
Handler word_store_handler();

}  // namespace ptxstep::ptx
