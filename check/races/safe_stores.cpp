#include "check/races/safe_stores.hpp"

namespace ptxstep::ptx {

LaneMask enter_safe_stores(const MemoryAccess& event, LaneMask lanes, const ShadowAccess& store,
                           const WarpOrder& order, AccessHistory& shadow) {
  const std::uint64_t number = event.range.begin / shadow_page_bytes;
  if (lanes == 0 || order.diverged_lanes != 0 || event.length != 4 || event.access.size != 4 ||
      (event.range.end - 1) / shadow_page_bytes != number) {
    return lanes;
  }
  AccessHistory::Page& page = shadow.page(event.range.begin);
  if (event.range.begin % 4 != 0 || page.shift != 2 || page.stores.empty() ||
      !page.overflow_reads.is_empty()) {
    return lanes;
  }
  const std::uint32_t block_time = order.common.block_time();
  for (; lanes != 0; lanes &= lanes - 1) {
    const unsigned lane = first_lane(lanes);
    const auto agent = static_cast<std::uint16_t>(event.step.thread(lane));
    const auto is_past = [&](const ShadowAccess& earlier) {
      return earlier.time == 0 || is_past_in_block(earlier, store.block, agent, block_time);
    };
    const std::size_t cell = event.offset(lane) % shadow_page_bytes / 4;
    if (!is_past(page.stores[cell])) {
      break;
    }
    if (!page.others.empty()) {
      if (!is_past(page.others[cell][0]) || !is_past(page.others[cell][1])) {
        break;
      }
      page.others[cell] = {};
    }
    page.stores[cell] = store;
    page.stores[cell].agent = agent;
  }
  return lanes;
}

}  // namespace ptxstep::ptx
