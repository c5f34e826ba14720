#pragma once

#include "check/ordering/ordering.hpp"
#include "check/races/access_history.hpp"
#include "ptx/events/events.hpp"

// The race checker's fast path, for stores that clearly race with nothing.

namespace ptxstep::ptx {

/// Whether `earlier` was made by this thread, or by its block before the block's last barrier.
inline bool is_past_in_block(const ShadowAccess& earlier, std::uint32_t block, std::uint32_t thread,
                             std::uint32_t block_time) {
  return earlier.block == block && earlier.agent < max_block_agents &&
         (earlier.time <= block_time || earlier.agent == thread);
}

/// Records plain whole-word stores, lane by lane, while the accesses that they replace are the
/// thread's own or precede a barrier. Returns the lanes that still need the full check.
LaneMask enter_safe_stores(const MemoryAccess& event, LaneMask lanes, const ShadowAccess& store,
                           const WarpOrder& order, AccessHistory& shadow);

}  // namespace ptxstep::ptx
