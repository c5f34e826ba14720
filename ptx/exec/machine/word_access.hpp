#pragma once

#include "ptx/exec/program/op.hpp"

namespace ptxstep::ptx {

/// Loads and stores of one 32-bit word per lane take most of a kernel's time, so their handlers use
/// the host's vector instructions. These two are the fallbacks for unusual cases.
[[gnu::noinline]] void load_words_slowly(const Op& op, Warp& warp, LaneMask lanes);
[[gnu::noinline]] void store_words_slowly(const Op& op, Warp& warp, LaneMask lanes);

Handler word_load_handler();
Handler word_store_handler();

}  // namespace ptxstep::ptx
