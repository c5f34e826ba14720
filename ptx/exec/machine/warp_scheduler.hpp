#pragma once

#include "ptx/exec/machine/state.hpp"

namespace ptxstep::ptx {

/// A time slice's length in backward branches and calls. Counting keeps runs deterministic.
constexpr std::uint32_t loops_per_slice = 256;

enum class SliceEnd : std::uint8_t {
  Idle,     ///< The warp could not run at all.
  Blocked,  ///< The warp ran until every lane had exited or was waiting.
  Expired,
  Polling,  ///< The slice expired, and the warp may be waiting for another thread's store.
};

/// Runs a warp for one time slice. The path with the deepest call stack, and then the lowest pc,
/// goes first. Paths that reach the same op reconverge.
SliceEnd run_slice(Warp& warp);

}  // namespace ptxstep::ptx
