#include "ptx/check/ordering.hpp"

#include <algorithm>

namespace ptxstep::ptx {
namespace {

Knowledge known_to_any(const WarpOrder& order, LaneMask lanes) {
  Knowledge known = order.common;
  const Knowledge* previous = &order.common;
  for (const unsigned lane : Lanes(lanes & order.lanes_apart)) {
    if (*std::exchange(previous, &order.apart[lane]) != order.apart[lane]) {
      known.join(order.apart[lane]);
    }
  }
  return known;
}

Knowledge::Span span_of(const Site& site, Asynchrony kind, std::uint32_t time) {
  const std::uint32_t agent = agent_of(site.warp.index * warp_size + site.lane, kind);
  return {agent / warp_size, 1U << agent % warp_size, time};
}

/// Drops what is kept for places in memory that is about to be used afresh.
template <typename Map>
void forget_within(Map& places, const Bytes& memory) {
  places.erase(places.lower_bound(memory.data()),
               places.lower_bound(memory.data() + memory.size()));
}

}  // namespace

std::uint32_t agent_of(std::uint32_t thread, Asynchrony kind) {
  // A warp's matrix products are one piece of work.
  return (kind == Asynchrony::Matrix ? thread / warp_size * warp_size : thread) +
         static_cast<std::uint32_t>(kind) * most_block_agents;
}

std::uint32_t Ordering::release_time() {
  has_released_ = true;
  return now_;
}

void Ordering::start_block(BlockOrder& order, const BlockState& block, std::uint32_t number) {
  const Knowledge nothing(number);
  order.number = number;
  order.proxy_fence_time = 0;
  order.warps.assign(block.warps.size(),
                     {.common = nothing, .fenced_near = nothing, .fenced_far = nothing});
  order.barriers.fill({nothing, nothing});
  forget_within(meetings_, block.shared);
  forget_within(handovers_, block.shared);
  meetings_.erase(block.cluster);
}

void Ordering::learn(WarpOrder& order, const Warp& warp, LaneMask lanes, const Knowledge& more) {
  const auto joined = [&](const Knowledge& known) -> const Knowledge& {
    auto& [first, second, result] = last_join_;
    if (first != known || second != more) {
      last_join_ = {known, more, known};
      result.join(more);
    }
    return result;
  };
  const bool is_everyone = (warp.live & ~lanes) == 0;
  if (is_everyone) {
    order.common = joined(order.common);
    lanes &= order.lanes_apart;
  }
  order.apart.resize(lanes != 0 ? warp_size : order.apart.size());
  for (const unsigned lane : Lanes(lanes)) {
    if (const Knowledge& known = joined(order.of(lane)); known != order.of(lane)) {
      order.apart[lane] = known;
      order.lanes_apart |= 1U << lane;
    }
  }
}

void Ordering::synchronize_lanes(BlockOrder& order, const Warp& warp, LaneMask lanes) {
  WarpOrder& own = order.warps[warp.index];
  Knowledge known = known_to_any(own, lanes);
  known.add({warp.index, lanes, release_time()});
  if ((warp.live & ~lanes) == 0) {
    own.common = known;
    own.lanes_apart = 0;
  } else {
    learn(own, warp, lanes, known);
  }
}

void Ordering::arrive_at_barrier(BlockOrder& order, const Warp& warp, std::uint32_t number) {
  const WarpOrder& own = order.warps[warp.index];
  BlockOrder::Gathering& gathering = order.barriers[number];
  gathering.known.join(known_to_any(own, all_lanes));
  gathering.fenced_far.join(own.fenced_far);
  gathering.arrivals.push_back({warp.index, all_lanes, release_time()});
}

bool Ordering::release_barrier(BlockOrder& order, const BlockState& block, std::uint32_t number) {
  const Knowledge nothing(order.number);
  BlockOrder::Gathering gathering = std::exchange(order.barriers[number], {nothing, nothing});
  const std::uint32_t waiting = block.barriers[number].waiting_warps;
  // Only a barrier with no count would have waited for the warps that have exited.
  const bool is_counted = block.barriers[number].expected_warps != 0;
  const bool is_whole = static_cast<std::size_t>(std::popcount(waiting)) ==
                        (is_counted ? block.warps.size() : block.live_warps);
  if (is_whole) {
    gathering.known.add_whole_block(release_time());
  } else {
    for (const Knowledge::Span& arrival : gathering.arrivals) {
      gathering.known.add(arrival);
    }
  }
  for (const unsigned index : Lanes(waiting)) {
    WarpOrder& warp = order.warps[index];
    warp.common = gathering.known;
    warp.lanes_apart = 0;
    // All threads fence, and one of them then tells other blocks.
    warp.fenced_far = gathering.fenced_far;
  }
  return is_whole;
}

void Ordering::fence(BlockOrder& order, const Warp& warp, LaneMask lanes, bool spans_blocks) {
  WarpOrder& own = order.warps[warp.index];
  Knowledge known = known_to_any(own, lanes);
  known.add({warp.index, lanes, release_time()});
  own.fenced_near.join(known);
  if (spans_blocks) {
    own.fenced_far.join(known);
  }
}

void Ordering::store_strongly(const WarpOrder& order, const void* place, bool spans_blocks) {
  // So that the last of several stores can be told.
  has_released_ = true;
  if (order.fenced_near.is_empty() && order.fenced_far.is_empty()) {
    return;
  }
  Handover& handover = handovers_[place];
  if (handover.near.block() != order.fenced_near.block()) {
    handover.near = order.fenced_near;
  }
  handover.near.join(order.fenced_near);
  if (spans_blocks) {
    handover.far = handover.far.value_or(order.fenced_far);
    handover.far->join(order.fenced_far);
  }
}

void Ordering::load_strongly(WarpOrder& order, const Warp& warp, LaneMask lanes,
                             const void* place) {
  const auto found = handovers_.find(place);
  if (found == handovers_.end()) {
    return;
  }
  if (found->second.far) {
    learn(order, warp, lanes, *found->second.far);
  }
  if (found->second.near.block() == order.common.block()) {
    learn(order, warp, lanes, found->second.near);
  }
}

Knowledge& Ordering::arriving_at(const void* meeting, std::uint32_t block) {
  std::optional<Knowledge>& arriving = meetings_[meeting].arriving;
  return arriving ? *arriving : arriving.emplace(block);
}

void Ordering::arrive(const WarpOrder& order, const Site& site, const void* meeting) {
  Knowledge known = order.of(site.lane);
  known.add(span_of(site, Asynchrony::None, release_time()));
  arriving_at(meeting, known.block()).join(known);
}

void Ordering::arrive_relaxed(const WarpOrder& order, const Site& site, const void* meeting,
                              bool spans_blocks) {
  Knowledge known = order.of(site.lane).without_stores();
  known.add_reads(span_of(site, Asynchrony::None, release_time()));
  known.join(spans_blocks ? order.fenced_far : order.fenced_near);
  arriving_at(meeting, known.block()).join(known);
}

void Ordering::end_phase(const void* meeting) {
  Meeting& place = meetings_[meeting];
  place.ended = place.arriving.value_or(place.ended);
}

void Ordering::depart(WarpOrder& order, const Site& site, const void* meeting) {
  learn(order, site.warp, 1U << site.lane, meetings_[meeting].ended);
}

void Ordering::commit_group(WarpOrder& order, const Site& site, Asynchrony kind) {
  if (kind != Asynchrony::Matrix || site.lane == first_lane(site.warp.live)) {
    order.groups[{kind, site.lane}].push_back(release_time());
  }
}

void Ordering::wait_for_groups(WarpOrder& order, const Site& site, Asynchrony kind,
                               std::uint32_t most_pending, bool awaits_only_reads) {
  std::deque<std::uint32_t>& groups = order.groups[{kind, site.lane}];
  if (groups.size() > most_pending) {
    Knowledge done(order.common.block());
    const Knowledge::Span span = span_of(site, kind, groups[groups.size() - most_pending - 1]);
    if (awaits_only_reads) {
      done.add_reads(span);
    } else {
      done.add(span);
      groups.erase(groups.begin(), groups.end() - most_pending);
    }
    learn(order, site.warp, kind == Asynchrony::Matrix ? all_lanes : 1U << site.lane, done);
  }
}

void Ordering::signal_when_done(const WarpOrder& order, const Site& site, Asynchrony kind,
                                const void* meeting) {
  Knowledge done(order.common.block());
  done.add(span_of(site, kind, release_time()));
  arriving_at(meeting, done.block()).join(done);
}

}  // namespace ptxstep::ptx
