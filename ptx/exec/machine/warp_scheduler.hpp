#pragma once

#include "ptx/exec/machine/state.hpp"

namespace ptxstep::ptx {

/// Backward branches and calls in one time slice. A count, so that every run is the same.
constexpr std::uint32_t loops_per_slice = 256;

enum class SliceEnd : std::uint8_t {
  Idle,     ///< It could not run at all.
  Blocked,  ///< It ran until every lane had exited or was waiting.
  Expired,
  Polling,  ///< It expired, and may be waiting for another thread's store.
};

/// Runs a warp for one time slice. Of its paths, the one deepest in calls and then earliest in the
/// code goes first, and paths that meet are joined.
SliceEnd run_slice(Warp& warp);

}  // namespace ptxstep::ptx
