#pragma once

#include <cstdint>

#include "ptx/warp/lanes.hpp"

namespace ptxstep::ptx {

/// A program counter: an instruction's number, which increases through each function.
using Pc = std::uint32_t;
constexpr Pc no_pc = UINT32_MAX;

/// One thread at one instruction, at one time.
struct ThreadStep {
  std::uint64_t tick = 0;
  std::uint32_t block = 0;  ///< The block's linear index in the grid.
  Pc pc = 0;
  std::uint32_t thread = 0;
  Pc users_call = no_pc;  ///< The user's call site, if `pc` is in a library function.

  /// The instruction whose source line is reported for this step.
  Pc users_pc() const { return users_call != no_pc ? users_call : pc; }
};

/// Some lanes of one warp at one instruction, at one time.
struct WarpStep {
  std::uint64_t tick = 0;  ///< Increases with each instruction of any warp.
  std::uint32_t block = 0;
  std::uint32_t resident = 0;  ///< See BlockStart.
  std::uint32_t warp = 0;
  LaneMask lanes = 0;
  Pc pc = 0;
  Pc users_call = no_pc;

  std::uint32_t thread(unsigned lane) const { return warp * warp_size + lane; }
  ThreadStep of_lane(unsigned lane) const { return {tick, block, pc, thread(lane), users_call}; }
};

}  // namespace ptxstep::ptx
