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

VectorClock::Span span_of(std::uint32_t thread, Asynchrony kind, std::uint32_t time) {
  const std::uint32_t agent = agent_of(thread, kind);
  return {agent / warp_size, 1U << agent % warp_size, time};
}

}  // namespace

std::uint32_t agent_of(std::uint32_t thread, Asynchrony kind) {
  // All of a warp's matrix products share one agent.
  return (kind == Asynchrony::Matrix ? thread / warp_size * warp_size : thread) +
         static_cast<std::uint32_t>(kind) * max_block_agents;
}

std::uint32_t Ordering::release_time() {
  has_released_ = true;
  return now_;
}

WarpOrder& Ordering::enter(const WarpStep& step) {
  advance_to(step);
  return orders_[step.resident].warps[step.warp];
}

void Ordering::on(const BlockStart& start) {
  const VectorClock nothing(start.block);
  BlockOrder& order = orders_.start(start.resident);
  order.number = start.block;
  order.proxy_fence_time = 0;
  order.warps.assign(warp_count_of(start),
                     {.common = nothing, .fenced_cta = nothing, .fenced_gpu = nothing});
  order.barriers.fill({nothing, nothing});
  for (const ByteRange& ids : start.own_barriers) {
    if (!ids.is_empty()) {
      phased_barriers_.erase(phased_barriers_.lower_bound(ids.begin),
                             phased_barriers_.lower_bound(ids.end));
    }
  }
  release_clocks_.erase(release_clocks_.lower_bound({start.resident + 1, 0}),
                        release_clocks_.lower_bound({start.resident + 2, 0}));
}

void Ordering::acquire(const WarpStep& step, LaneMask lanes, const VectorClock& more) {
  WarpOrder& order = enter(step);
  const auto joined = [&](const VectorClock& clock) -> const VectorClock& {
    auto& [first, second, result] = last_join_;
    if (first != clock || second != more) {
      last_join_ = {clock, more, clock};
      result.join(more);
    }
    return result;
  };
  const bool is_everyone = (blocks_.live_lanes(step) & ~lanes) == 0;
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

void Ordering::on(const WarpSync& sync) {
  const WarpStep& step = sync.step;
  WarpOrder& own = enter(step);
  VectorClock clock = joined_clock(own, step.lanes);
  clock.add({step.warp, step.lanes, release_time()});
  if ((blocks_.live_lanes(step) & ~step.lanes) == 0) {
    own.common = clock;
    own.diverged_lanes = 0;
  } else {
    acquire(step, step.lanes, clock);
  }
  // Advance now, so that even this instruction's own accesses come after the synchronisation.
  has_released_ = false;
  ++now_;
}

void Ordering::on(const BarrierArrival& arrival) {
  const WarpOrder& own = enter(arrival.step);
  BlockOrder::BarrierClocks& clocks = orders_[arrival.step.resident].barriers.at(arrival.number);
  clocks.clock.join(joined_clock(own, all_lanes));
  clocks.fenced_gpu.join(own.fenced_gpu);
  clocks.arrivals.push_back({arrival.step.warp, all_lanes, release_time()});
}

bool Ordering::is_of_whole_block(const BarrierRelease& release) const {
  // Exited warps count as having arrived only if the barrier has no thread count.
  const ResidentBlock& block = blocks_[release.resident];
  return std::cmp_equal(std::popcount(release.waiting_warps),
                        release.has_count ? block.live.size() : block.live_warps());
}

void Ordering::on(const BarrierRelease& release) {
  BlockOrder& order = orders_[release.resident];
  const VectorClock nothing(order.number);
  BlockOrder::BarrierClocks clocks =
      std::exchange(order.barriers.at(release.number), {nothing, nothing});
  if (is_of_whole_block(release)) {
    clocks.clock.add_whole_block(release_time());
  } else {
    for (const VectorClock::Span& arrival : clocks.arrivals) {
      clocks.clock.add(arrival);
    }
  }
  for (const unsigned index : Lanes(release.waiting_warps)) {
    WarpOrder& warp = order.warps[index];
    warp.common = clocks.clock;
    warp.diverged_lanes = 0;
    // A common pattern: all threads fence and meet at a barrier, then one signals other blocks.
    warp.fenced_gpu = clocks.fenced_gpu;
  }
}

void Ordering::on(const Fence& fence) {
  WarpOrder& own = enter(fence.step);
  VectorClock clock = joined_clock(own, fence.step.lanes);
  clock.add({fence.step.warp, fence.step.lanes, release_time()});
  own.fenced_cta.join(clock);
  if (fence.spans_blocks) {
    own.fenced_gpu.join(clock);
  }
}

void Ordering::on(const ProxyFence& fence) {
  advance_to(fence.step);
  if (fence.proxy == Proxy::Async) {
    orders_[fence.step.resident].proxy_fence_time = release_time();
  }
}

void Ordering::synchronize_through(const MemoryAccess& event) {
  const auto for_each_place = [&](const auto& visit) {
    for (LaneMask left = event.step.lanes; left != 0;) {
      const std::uint64_t address = event.address(first_lane(left));
      LaneMask alike = 0;
      for (; left != 0 && event.address(first_lane(left)) == address; left &= left - 1) {
        alike |= 1U << first_lane(left);
      }
      visit(Place{event.is_shared() ? event.owner + 1 : 0, address}, alike);
    }
  };
  if (event.access.kind != AccessKind::Store) {
    // An acquire counts for the whole warp, since one lane often shuffles the result to the rest.
    for_each_place([&](const Place& place, LaneMask lanes) {
      load_strongly(event.step, event.semantics.acquires ? all_lanes : lanes, place);
    });
  }
  if (event.writes()) {
    for_each_place([&](const Place& place, LaneMask /*lanes*/) {
      store_strongly(enter(event.step), place, event.semantics.spans_blocks);
    });
  }
}

void Ordering::store_strongly(const WarpOrder& order, const Place& place, bool spans_blocks) {
  // Make time advance, so that the last of several stores can be identified.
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

void Ordering::load_strongly(const WarpStep& step, LaneMask lanes, const Place& place) {
  const auto found = release_clocks_.find(place);
  if (found == release_clocks_.end()) {
    return;
  }
  if (found->second.gpu) {
    acquire(step, lanes, *found->second.gpu);
  }
  if (found->second.cta.block() == step.block) {
    acquire(step, lanes, found->second.cta);
  }
}

VectorClock& Ordering::arriving_at(PhasedBarrierId barrier, std::uint32_t block) {
  std::optional<VectorClock>& arriving = phased_barriers_[barrier].arriving;
  return arriving ? *arriving : arriving.emplace(block);
}

void Ordering::on(const PhaseArrival& arrival) {
  const WarpOrder& order = enter(arrival.step);
  for (const unsigned lane : Lanes(arrival.step.lanes)) {
    const VectorClock::Span own =
        span_of(arrival.step.thread(lane), Asynchrony::None, release_time());
    VectorClock clock = arrival.is_relaxed ? order.of(lane).without_stores() : order.of(lane);
    if (arrival.is_relaxed) {
      clock.add_reads(own);
      clock.join(arrival.spans_blocks ? order.fenced_gpu : order.fenced_cta);
    } else {
      clock.add(own);
    }
    arriving_at(arrival.barrier, clock.block()).join(clock);
  }
}

void Ordering::on(const PhaseEnd& end) {
  PhasedBarrier& barrier = phased_barriers_[end.barrier];
  barrier.ended = barrier.arriving.value_or(barrier.ended);
}

void Ordering::on(const PhaseWait& wait) {
  acquire(wait.step, wait.step.lanes, phased_barriers_[wait.barrier].ended);
}

void Ordering::on(const AsyncCommit& commit) {
  WarpOrder& order = enter(commit.step);
  for (const unsigned lane : Lanes(commit.step.lanes)) {
    if (commit.kind != Asynchrony::Matrix || lane == first_lane(blocks_.live_lanes(commit.step))) {
      order.groups[{commit.kind, lane}].push_back(release_time());
    }
  }
}

void Ordering::on(const AsyncWait& wait) {
  WarpOrder& order = enter(wait.step);
  for (const unsigned lane : Lanes(wait.step.lanes)) {
    std::deque<std::uint32_t>& groups = order.groups[{wait.kind, lane}];
    if (groups.size() <= wait.max_pending) {
      continue;
    }
    VectorClock done(wait.step.block);
    const VectorClock::Span span =
        span_of(wait.step.thread(lane), wait.kind, groups[groups.size() - wait.max_pending - 1]);
    if (wait.awaits_only_reads) {
      done.add_reads(span);
    } else {
      done.add(span);
      groups.erase(groups.begin(), groups.end() - wait.max_pending);
    }
    acquire(wait.step, wait.kind == Asynchrony::Matrix ? all_lanes : 1U << lane, done);
  }
}

void Ordering::on(const AsyncSignal& signal) {
  advance_to(signal.step);
  for (const unsigned lane : Lanes(signal.step.lanes)) {
    VectorClock done(signal.step.block);
    done.add(span_of(signal.step.thread(lane), signal.kind, release_time()));
    arriving_at(signal.barrier, signal.step.block).join(done);
  }
}

}  // namespace ptxstep::ptx
