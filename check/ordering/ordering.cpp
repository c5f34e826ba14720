#include "check/ordering/ordering.hpp"

#include <algorithm>

namespace ptxstep::ptx {
namespace {

VectorClock joined_clock(const WarpOrder& order, LaneMask lanes) {
  VectorClock clock = order.common;
  const VectorClock* previous = &order.common;
  for (const unsigned lane : Lanes(lanes & order.diverged_lanes)) {
    if (*std::exchange(previous, &order.apart[lane]) != order.apart[lane]) {
      clock.join(order.apart[lane]);
    }
  }
  return clock;
}

VectorClock::Span span_of(const Site& site, Asynchrony kind, std::uint32_t time) {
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
         static_cast<std::uint32_t>(kind) * max_block_agents;
}

std::uint32_t Ordering::release_time() {
  has_released_ = true;
  return now_;
}

void Ordering::start_block(BlockOrder& order, const BlockState& block, std::uint32_t number) {
  const VectorClock nothing(number);
  order.number = number;
  order.proxy_fence_time = 0;
  order.warps.assign(block.warps.size(),
                     {.common = nothing, .fenced_cta = nothing, .fenced_gpu = nothing});
  order.barriers.fill({nothing, nothing});
  forget_within(phased_barriers_, block.shared);
  forget_within(release_clocks_, block.shared);
  phased_barriers_.erase(block.cluster);
}

void Ordering::acquire(WarpOrder& order, const Warp& warp, LaneMask lanes,
                       const VectorClock& more) {
  const auto joined = [&](const VectorClock& clock) -> const VectorClock& {
    auto& [first, second, result] = last_join_;
    if (first != clock || second != more) {
      last_join_ = {clock, more, clock};
      result.join(more);
    }
    return result;
  };
  const bool is_everyone = (warp.live & ~lanes) == 0;
  if (is_everyone) {
    order.common = joined(order.common);
    lanes &= order.diverged_lanes;
  }
  order.apart.resize(lanes != 0 ? warp_size : order.apart.size());
  for (const unsigned lane : Lanes(lanes)) {
    if (const VectorClock& clock = joined(order.of(lane)); clock != order.of(lane)) {
      order.apart[lane] = clock;
      order.diverged_lanes |= 1U << lane;
    }
  }
}

void Ordering::synchronize_lanes(BlockOrder& order, const Warp& warp, LaneMask lanes) {
  WarpOrder& own = order.warps[warp.index];
  VectorClock clock = joined_clock(own, lanes);
  clock.add({warp.index, lanes, release_time()});
  if ((warp.live & ~lanes) == 0) {
    own.common = clock;
    own.diverged_lanes = 0;
  } else {
    acquire(own, warp, lanes, clock);
  }
}

void Ordering::arrive_at_barrier(BlockOrder& order, const Warp& warp, std::uint32_t number) {
  const WarpOrder& own = order.warps[warp.index];
  BlockOrder::BarrierClocks& clocks = order.barriers[number];
  clocks.clock.join(joined_clock(own, all_lanes));
  clocks.fenced_gpu.join(own.fenced_gpu);
  clocks.arrivals.push_back({warp.index, all_lanes, release_time()});
}

bool Ordering::release_barrier(BlockOrder& order, const BlockState& block, std::uint32_t number) {
  const VectorClock nothing(order.number);
  BlockOrder::BarrierClocks clocks = std::exchange(order.barriers[number], {nothing, nothing});
  const std::uint32_t waiting = block.barriers[number].waiting_warps;
  // Only a barrier with no count would have waited for the warps that have exited.
  const bool is_counted = block.barriers[number].expected_warps != 0;
  const bool is_whole = static_cast<std::size_t>(std::popcount(waiting)) ==
                        (is_counted ? block.warps.size() : block.live_warps);
  if (is_whole) {
    clocks.clock.add_whole_block(release_time());
  } else {
    for (const VectorClock::Span& arrival : clocks.arrivals) {
      clocks.clock.add(arrival);
    }
  }
  for (const unsigned index : Lanes(waiting)) {
    WarpOrder& warp = order.warps[index];
    warp.common = clocks.clock;
    warp.diverged_lanes = 0;
    // All threads fence, and one of them then tells other blocks.
    warp.fenced_gpu = clocks.fenced_gpu;
  }
  return is_whole;
}

void Ordering::fence(BlockOrder& order, const Warp& warp, LaneMask lanes, bool spans_blocks) {
  WarpOrder& own = order.warps[warp.index];
  VectorClock clock = joined_clock(own, lanes);
  clock.add({warp.index, lanes, release_time()});
  own.fenced_cta.join(clock);
  if (spans_blocks) {
    own.fenced_gpu.join(clock);
  }
}

void Ordering::store_strongly(const WarpOrder& order, const void* place, bool spans_blocks) {
  // So that the last of several stores can be told.
  has_released_ = true;
  if (order.fenced_cta.is_empty() && order.fenced_gpu.is_empty()) {
    return;
  }
  ReleaseClocks& clocks = release_clocks_[place];
  if (clocks.cta.block() != order.fenced_cta.block()) {
    clocks.cta = order.fenced_cta;
  }
  clocks.cta.join(order.fenced_cta);
  if (spans_blocks) {
    clocks.gpu = clocks.gpu.value_or(order.fenced_gpu);
    clocks.gpu->join(order.fenced_gpu);
  }
}

void Ordering::load_strongly(WarpOrder& order, const Warp& warp, LaneMask lanes,
                             const void* place) {
  const auto found = release_clocks_.find(place);
  if (found == release_clocks_.end()) {
    return;
  }
  if (found->second.gpu) {
    acquire(order, warp, lanes, *found->second.gpu);
  }
  if (found->second.cta.block() == order.common.block()) {
    acquire(order, warp, lanes, found->second.cta);
  }
}

VectorClock& Ordering::arriving_at(const void* barrier, std::uint32_t block) {
  std::optional<VectorClock>& arriving = phased_barriers_[barrier].arriving;
  return arriving ? *arriving : arriving.emplace(block);
}

void Ordering::arrive(const WarpOrder& order, const Site& site, const void* barrier) {
  VectorClock clock = order.of(site.lane);
  clock.add(span_of(site, Asynchrony::None, release_time()));
  arriving_at(barrier, clock.block()).join(clock);
}

void Ordering::arrive_relaxed(const WarpOrder& order, const Site& site, const void* barrier,
                              bool spans_blocks) {
  VectorClock clock = order.of(site.lane).without_stores();
  clock.add_reads(span_of(site, Asynchrony::None, release_time()));
  clock.join(spans_blocks ? order.fenced_gpu : order.fenced_cta);
  arriving_at(barrier, clock.block()).join(clock);
}

void Ordering::end_phase(const void* barrier) {
  PhasedBarrier& place = phased_barriers_[barrier];
  place.ended = place.arriving.value_or(place.ended);
}

void Ordering::depart(WarpOrder& order, const Site& site, const void* barrier) {
  acquire(order, site.warp, 1U << site.lane, phased_barriers_[barrier].ended);
}

void Ordering::commit_group(WarpOrder& order, const Site& site, Asynchrony kind) {
  if (kind != Asynchrony::Matrix || site.lane == first_lane(site.warp.live)) {
    order.groups[{kind, site.lane}].push_back(release_time());
  }
}

void Ordering::wait_for_groups(WarpOrder& order, const Site& site, Asynchrony kind,
                               std::uint32_t max_pending, bool awaits_only_reads) {
  std::deque<std::uint32_t>& groups = order.groups[{kind, site.lane}];
  if (groups.size() > max_pending) {
    VectorClock done(order.common.block());
    const VectorClock::Span span = span_of(site, kind, groups[groups.size() - max_pending - 1]);
    if (awaits_only_reads) {
      done.add_reads(span);
    } else {
      done.add(span);
      groups.erase(groups.begin(), groups.end() - max_pending);
    }
    acquire(order, site.warp, kind == Asynchrony::Matrix ? all_lanes : 1U << site.lane, done);
  }
}

void Ordering::signal_when_done(const WarpOrder& order, const Site& site, Asynchrony kind,
                                const void* barrier) {
  VectorClock done(order.common.block());
  done.add(span_of(site, kind, release_time()));
  arriving_at(barrier, done.block()).join(done);
}

}  // namespace ptxstep::ptx
