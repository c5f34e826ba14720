#pragma once

#include "check/ordering/ordering.hpp"
#include "check/races/access_history.hpp"
#include "ptx/events/events.hpp"

// The race check's short cut for the stores that plainly race with nothing.

namespace ptxstep::ptx {

/// Whether it is that thread's own, or came before the block's last barrier.
inline bool is_past_in_block(const ShadowAccess& earlier, std::uint32_t block, std::uint32_t thread,
                             std::uint32_t block_time) {
  return earlier.block == block && earlier.agent < max_block_agents &&
         (earlier.time <= block_time || earlier.agent == thread);
}

/// Enters plain stores of whole words, for as long as all that they replace is the thread's own or
/// lies before a barrier. Returns the lanes that are left for a closer look.
LaneMask enter_safe_stores(const MemoryAccess& event, LaneMask lanes, const ShadowAccess& store,
                           const WarpOrder& order, AccessHistory& shadow);

}  // namespace ptxstep::ptx
