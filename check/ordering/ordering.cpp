#include "check/ordering/ordering.hpp"

#include <algorithm>

namespace ptxstep::ptx {
namespace {

constexpr std::array all_scopes{MemoryScope::Cta, MemoryScope::Cluster, MemoryScope::Gpu};

/// An agent that stands for the launch that this one depends on. A wait covers it at time 1.
constexpr std::uint32_t dependency_agent = 15 * max_block_agents;

PerScope<VectorClock> empty_clocks(std::uint32_t block) {
  const VectorClock nothing(block);
  return {{nothing, nothing, nothing}};
}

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
  return (is_of_whole_warp(kind) ? thread / warp_size * warp_size : thread) +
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
  order.warps.assign(
      warp_count_of(start),
      {.common = nothing, .fenced = empty_clocks(start.block), .seen = empty_clocks(start.block)});
  order.barriers.fill({nothing, empty_clocks(start.block)});
  for (const ByteRange& ids : start.own_barriers) {
    if (!ids.is_empty()) {
      phased_barriers_.erase(phased_barriers_.lower_bound(ids.begin),
                             phased_barriers_.lower_bound(ids.end));
    }
  }
  release_clocks_.erase(release_clocks_.lower_bound({start.resident + 1, 0}),
                        release_clocks_.lower_bound({start.resident + 2, 0}));
}

MemoryScope Ordering::scope_between(std::uint32_t block, std::uint32_t other) const {
  if (block == other) {
    return MemoryScope::Cta;
  }
  const Dim3& size = context_.launch.cluster;
  const Dim3 a = position_in(context_.launch.grid, block);
  const Dim3 b = position_in(context_.launch.grid, other);
  const bool is_one_cluster =
      a.x / size.x == b.x / size.x && a.y / size.y == b.y / size.y && a.z / size.z == b.z / size.z;
  return is_one_cluster ? MemoryScope::Cluster : MemoryScope::Gpu;
}

bool Ordering::allows_leniency() {
  context_.has_been_lenient = !is_strict_;
  return !is_strict_;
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
  own.fenced_lanes |= (own.fenced_lanes & step.lanes) != 0 ? step.lanes : 0;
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
  for (const MemoryScope scope : all_scopes) {
    clocks.fenced[scope].join(own.fenced[scope]);
  }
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
      std::exchange(order.barriers.at(release.number), {nothing, empty_clocks(order.number)});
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
    warp.fenced = clocks.fenced;
    warp.fenced_lanes = all_lanes;
  }
}

VectorClock Ordering::clock_to_release(const WarpStep& step, LaneMask lanes) {
  VectorClock clock = joined_clock(enter(step), lanes);
  clock.add({step.warp, lanes, release_time()});
  return clock;
}

void Ordering::on(const Fence& fence) {
  WarpOrder& own = enter(fence.step);
  const auto scopes = std::span(all_scopes).first(static_cast<std::size_t>(fence.scope));
  for (const MemoryScope scope : scopes) {
    if (fence.acquires && !own.seen[scope].is_empty()) {
      acquire(fence.step, fence.step.lanes, own.seen[scope]);
    }
  }
  if (!fence.releases) {
    return;
  }
  VectorClock clock = clock_to_release(fence.step, fence.step.lanes);
  if (fence.orders != Fence::Orders::Everything) {
    clock = clock.restricted_to(fence.orders == Fence::Orders::SharedMemory ? Layer::SharedMemory
                                                                            : Layer::MbarrierInits);
  }
  for (const MemoryScope scope : scopes) {
    own.fenced[scope].join(clock);
  }
  own.fenced_lanes |= fence.step.lanes;
  own.has_fenced_mbarrier_inits |= fence.orders == Fence::Orders::MbarrierInits;
}

void Ordering::on(const ProxyFence& fence) {
  if (fence.proxy != Proxy::Async) {
    return;
  }
  const VectorClock before = clock_to_release(fence.step, fence.step.lanes);
  VectorClock fenced(fence.step.block);
  if (fence.space != Space::Global) {
    fenced.join(before.as_layer(Layer::SharedProxy));
  }
  if (fence.space != Space::Shared) {
    fenced.join(before.as_layer(Layer::GlobalProxy));
  }
  acquire(fence.step, fence.step.lanes, fenced);
  orders_[fence.step.resident].proxy_fence_time = now_;
}

void Ordering::on(const DependencyWait& wait) {
  VectorClock finished(wait.step.block);
  finished.add(span_of(dependency_agent, Asynchrony::None, 1));
  acquire(wait.step, wait.step.lanes, finished);
}

LaneMask Ordering::lanes_past_dependency(const WarpStep& step) const {
  const WarpOrder& order = orders_[step.resident].warps[step.warp];
  if (order.common.covers(step.block, dependency_agent, 1)) {
    return step.lanes;
  }
  LaneMask past = 0;
  for (const unsigned lane : Lanes(step.lanes & order.diverged_lanes)) {
    past |= order.apart[lane].covers(step.block, dependency_agent, 1) ? 1U << lane : 0;
  }
  return past;
}

std::vector<std::uint64_t> Ordering::released_addresses() const {
  std::vector<std::uint64_t> addresses;
  for (const auto& [place, clocks] : release_clocks_) {
    if (place.first == 0 && clocks[MemoryScope::Gpu]) {
      addresses.push_back(place.second);
    }
  }
  return addresses;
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
  if (event.access.kind != AccessKind::Store && can_acquire_) {
    for_each_place([&](const Place& place, LaneMask lanes) { load_strongly(event, lanes, place); });
  }
  if (event.writes()) {
    for_each_place(
        [&](const Place& place, LaneMask lanes) { store_strongly(event, lanes, place); });
  }
}

void Ordering::store_strongly(const MemoryAccess& event, LaneMask lanes, const Place& place) {
  // Make time advance, so that the last of several stores can be identified.
  has_released_ = true;
  const WarpOrder& order = enter(event.step);
  if (!can_acquire_ && !context_.launch.records_accesses) {
    return;
  }
  const AccessSemantics& semantics = event.semantics;
  if (is_strict_ && event.access.kind == AccessKind::Store) {
    // Only an atomic passes on what the store before it released.
    release_clocks_.erase(place);
  }
  const bool is_fenced = !order.fenced[MemoryScope::Cta].is_empty() &&
                         ((order.fenced_lanes & lanes) != 0 || allows_leniency());
  if (!semantics.releases && !is_fenced) {
    return;
  }
  const VectorClock own = semantics.releases ? clock_to_release(event.step, lanes) : VectorClock();
  for (const MemoryScope scope :
       std::span(all_scopes).first(static_cast<std::size_t>(semantics.scope))) {
    const VectorClock& released = semantics.releases ? own : order.fenced[scope];
    std::optional<VectorClock>& clock = release_clocks_[place][scope];
    if (clock && can_acquire_ && scope_between(clock->block(), event.step.block) <= scope) {
      clock->join(released);
    } else if (!released.is_empty()) {
      clock = released;
    }
  }
}

void Ordering::observe(const WarpStep& step, MemoryScope needed, const VectorClock& clock) {
  enter(step).seen[needed].join(clock);
}

void Ordering::load_strongly(const MemoryAccess& event, LaneMask lanes, const Place& place) {
  const auto found = release_clocks_.find(place);
  if (found == release_clocks_.end()) {
    return;
  }
  const AccessSemantics& semantics = event.semantics;
  for (const MemoryScope scope :
       std::span(all_scopes).first(static_cast<std::size_t>(semantics.scope))) {
    const std::optional<VectorClock>& clock = found->second[scope];
    if (!clock || scope_between(clock->block(), event.step.block) > scope) {
      continue;
    }
    if (semantics.acquires) {
      // One lane often shuffles the result to the rest.
      const bool serves_warp = lanes != blocks_.live_lanes(event.step) && allows_leniency();
      acquire(event.step, serves_warp ? all_lanes : lanes, *clock);
      continue;
    }
    observe(event.step, scope, *clock);
    if (!semantics.is_relaxed && allows_leniency()) {
      acquire(event.step, lanes, *clock);
    }
  }
}

void Ordering::arrive(PhasedBarrierId barrier, const VectorClock& clock, bool is_remote) {
  const auto join_into = [&](std::optional<VectorClock>& arriving) {
    arriving ? arriving->join(clock) : void(arriving = clock);
  };
  PhasedBarrier& phases = phased_barriers_[barrier];
  join_into(phases.all.arriving);
  phases.has_remote_arrivals = phases.has_remote_arrivals || is_remote;
  if (is_strict_ && !is_remote) {
    join_into(phases.local.arriving);
  }
}

void Ordering::on(const PhaseArrival& arrival) {
  const bool is_too_narrow = arrival.is_remote && arrival.scope == MemoryScope::Cta;
  if (is_too_narrow && !allows_leniency()) {
    return;
  }
  VectorClock clock = clock_to_release(arrival.step, arrival.step.lanes);
  if (arrival.is_relaxed) {
    const WarpOrder& own = enter(arrival.step);
    const VectorClock all = std::exchange(clock, clock.restricted_to(Layer::Reads));
    clock.join(own.fenced[arrival.scope]);
    // CUTLASS initialises one more mbarrier between its fence and its arrival.
    if (own.has_fenced_mbarrier_inits && allows_leniency()) {
      clock.join(all.restricted_to(Layer::MbarrierInits));
    }
  }
  arrive(arrival.barrier, clock, arrival.is_remote);
}

void Ordering::on(const PhaseEnd& end) {
  PhasedBarrier& barrier = phased_barriers_[end.barrier];
  for (Phases* phases : {&barrier.all, &barrier.local}) {
    phases->ended = phases->arriving.value_or(phases->ended);
  }
}

void Ordering::on(const PhaseWait& wait) {
  const PhasedBarrier& barrier = phased_barriers_[wait.barrier];
  const bool is_too_narrow = barrier.has_remote_arrivals && wait.scope == MemoryScope::Cta;
  const VectorClock& ended =
      (is_too_narrow && !allows_leniency() ? barrier.local : barrier.all).ended;
  if (wait.is_relaxed) {
    observe(wait.step, barrier.has_remote_arrivals ? wait.scope : MemoryScope::Cta, ended);
  } else {
    acquire(wait.step, wait.step.lanes, ended);
  }
}

void Ordering::on(const AsyncCommit& commit) {
  WarpOrder& order = enter(commit.step);
  for (const unsigned lane : Lanes(commit.step.lanes)) {
    if (!is_of_whole_warp(commit.kind) || lane == first_lane(blocks_.live_lanes(commit.step))) {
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
      done.add(span, Layer::Reads);
    } else {
      done.add(span);
      groups.erase(groups.begin(), groups.end() - wait.max_pending);
    }
    acquire(wait.step, is_of_whole_warp(wait.kind) ? all_lanes : 1U << lane, done);
  }
}

void Ordering::on(const AsyncSignal& signal) {
  advance_to(signal.step);
  for (const unsigned lane : Lanes(signal.step.lanes)) {
    VectorClock done(signal.step.block);
    done.add(span_of(signal.step.thread(lane), signal.kind, release_time()));
    arrive(signal.barrier, done, signal.is_remote);
  }
}

}  // namespace ptxstep::ptx
