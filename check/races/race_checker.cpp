#include "check/races/race_checker.hpp"

#include <algorithm>
#include <ranges>

#include "check/races/idioms.hpp"
#include "check/races/safe_stores.hpp"

namespace ptxstep::ptx {
namespace {

template <typename Visit>
void for_each_cell(AccessHistory& shadow, std::uint64_t begin, std::uint64_t length,
                   const Visit& visit) {
  const auto finest = static_cast<unsigned>(std::countr_zero(begin | length | 4));
  for (std::uint64_t offset = begin; offset < begin + length;) {
    AccessHistory::Page& page = shadow.page(offset);
    if (finest < page.shift) {
      page.refine(finest);
    }
    visit(page, offset % shadow_page_bytes >> page.shift, offset);
    offset += 1U << page.shift;
  }
}

std::array<ShadowAccess, 2>& others_at(AccessHistory::Page& page, std::size_t cell) {
  if (page.others.empty()) {
    page.others.resize(shadow_page_bytes >> page.shift);
  }
  return page.others[cell];
}

/// Records `access` in place of the cell's least useful record, but never of its last change. A
/// record is the less useful the nearer its thread is. An evicted read by another warp that may
/// still race goes to the overflow list.
template <typename IsPast>
void keep_other(AccessHistory::Page& page, std::size_t cell, const ShadowAccess& access,
                const std::array<bool, 2>& are_past, const IsPast& is_past) {
  std::array<ShadowAccess, 2>& others = page.others[cell];
  const auto spare = [&](std::size_t i) {
    if (others[i].changes && !access.changes &&
        (!others[1 - i].changes || others[i].time >= others[1 - i].time)) {
      return -1;
    }
    return are_past[i] ? 3 : nearness(others[i], access);
  };
  const std::array spares{spare(0), spare(1)};
  const std::size_t i = spares[0] > spares[1] ? 0 : 1;
  if (spares[i] < 2 && !others[i].writes && (!others[i].is_strong || others[i].moves_data)) {
    page.overflow_reads.add(cell, page.others.size(), others[i], is_past);
  }
  others[i] = access;
}

/// The fast path for a read of words that nothing has read since they were stored. Returns the
/// lanes that are left.
LaneMask enter_first_reads(const DeferredReads::Read& read, AccessHistory& shadow) {
  AccessHistory::Page& page = shadow.page(read.range.begin);
  if (read.length != 4 || read.range.begin % 4 != 0 || page.shift != 2 ||
      (read.range.begin ^ (read.range.end - 1)) >= shadow_page_bytes) {
    return read.lanes;
  }
  LaneMask lanes = read.lanes;
  for (; lanes != 0; lanes &= lanes - 1) {
    const unsigned lane = first_lane(lanes);
    const std::uint64_t offset =
        read.first_offset + static_cast<std::uint64_t>(read.distances[lane]);
    // Of a cell's two records, this is the one that `keep_other` takes if it is empty.
    ShadowAccess& record = others_at(page, offset % shadow_page_bytes / 4)[1];
    if (record.time != 0) {
      break;
    }
    record = read.access;
    record.agent = static_cast<std::uint16_t>(read.access.agent + lane);
  }
  return lanes;
}

void note_identical_store(IdenticalStores& identical, std::size_t cell, const ShadowAccess& store) {
  const auto entry =
      identical.try_emplace({cell, store.block, store.agent / warp_size}, 0U, store.time);
  entry.first->second.first |= 1U << store.agent % warp_size;
}

/// Whether a lower lane of the same plain store has the same address and another value.
bool lanes_store_other_values(const MemoryAccess& event, unsigned lane) {
  const auto& [registers, slots, width] = event.stored;
  for (const unsigned other : Lanes(event.step.lanes & ((1U << lane) - 1))) {
    for (const Slot slot : slots) {
      if (event.offset(other) == event.offset(lane) &&
          registers.get_bits(slot, other, width) != registers.get_bits(slot, lane, width)) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace

inline bool RaceChecker::Visit::follows(const ShadowAccess& earlier) const {
  return is_past_in_block(earlier, access.block, access.agent % max_block_agents, block_time) ||
         earlier.time == 0 || (is_pipelined && earlier.asynchrony() == Asynchrony::Pipelined) ||
         covers(earlier, Layer::All);
}

bool RaceChecker::Visit::follows_in_part(const ShadowAccess& earlier) const {
  if (!earlier.is_by_thread()) {
    return !earlier.writes && covers(earlier, Layer::Reads);
  }
  return (earlier.is_on_mbarrier && covers(earlier, Layer::MbarrierInits)) ||
         (event.is_shared() && covers(earlier, Layer::SharedMemory));
}

/// A thread that is ordered after any one of several stores of the same value reads that value.
bool RaceChecker::Visit::follows_identical_store(const IdenticalStores& identical,
                                                 std::size_t cell) const {
  for (const auto& [key, stores] :
       std::ranges::subrange(identical.lower_bound({cell, access.block, 0}),
                             identical.upper_bound({cell, access.block, UINT32_MAX}))) {
    const std::uint32_t first_agent = std::get<2>(key) * warp_size;
    if (first_agent / warp_size == access.agent / warp_size && (stores.first >> lane & 1U) != 0) {
      return true;
    }
    for (const unsigned storer : Lanes(stores.first)) {
      if (clock->covers(access.block, first_agent + storer, stores.second)) {
        return true;
      }
    }
  }
  return false;
}

/// Two strong accesses do not race if each one's scope includes the other thread, but `volatile`
/// does not protect data.
bool RaceChecker::may_overlap(const ShadowAccess& a, const ShadowAccess& b) const {
  if (!a.writes && !b.writes) {
    return true;
  }
  if (a.moves_data && b.moves_data && a.writes != b.writes) {
    return has_lockstep_ && nearness(a, b) == 2;
  }
  const MemoryScope scope = std::min(a.scope, b.scope);
  return a.is_strong && b.is_strong &&
         (scope == MemoryScope::Gpu || ordering_.scope_between(a.block, b.block) <= scope);
}

/// Judges an earlier access that the visit does not follow.
void RaceChecker::check_unordered(const Visit& visit, const ShadowAccess& earlier,
                                  const ShadowAccess& later, std::uint64_t offset) {
  if (may_overlap(earlier, later) || visit.follows_in_part(earlier)) {
    return;
  }
  const Conflict conflict = conflict_of(visit, earlier, offset);
  const auto is_guess = [](const ShadowAccess& load, const ShadowAccess& swap) {
    return swap.swaps && !load.writes && !load.is_strong;
  };
  const auto raises_flag = [&](const ShadowAccess& store, const ShadowAccess& poll) {
    return poll.is_strong && !poll.changes && !store.is_strong &&
           context_.launch.code.follows_fence(store.pc) &&
           context_.launch.code.is_spin_wait(poll.pc);
  };
  if (!earlier.writes && visit.covers(earlier, Layer::Reads)) {
    reporter_.excuse(idiom::relaxed_arrival, conflict);
  } else if (is_guess(earlier, later) || is_guess(later, earlier)) {
    reporter_.excuse(idiom::first_guess, conflict);
  } else if (raises_flag(earlier, later) || raises_flag(later, earlier)) {
    reporter_.excuse(idiom::plain_flag, conflict);
  } else {
    reporter_.report(conflict);
  }
}

bool RaceChecker::lacks_proxy_fence(const Visit& visit, const ShadowAccess& earlier) const {
  if (earlier.time == 0 || !earlier.is_by_thread() || earlier.is_on_mbarrier ||
      !visit.follows(earlier) || visit.covers(earlier, visit.proxy_layer.value_or(Layer::All))) {
    return false;
  }
  // Clocks do not show which of another block's accesses this block's fences have followed.
  return earlier.block == visit.access.block ||
         ordering_.order_of(visit.event.step.resident).proxy_fence_time < earlier.time;
}

/// Checks an async-proxy access against the threads' accesses that it follows. A GPU keeps those in
/// order that have finished, and a load has once its value is used, as has the store that it read.
void RaceChecker::check_proxies(const Visit& visit, const AccessHistory::Page& page,
                                std::size_t cell, std::uint64_t offset) {
  const auto check = [&](const ShadowAccess& earlier, const auto& has_finished) {
    if (lacks_proxy_fence(visit, earlier)) {
      const Conflict conflict = conflict_of(visit, earlier, offset, Conflict::Flaw::NoProxyFence);
      has_finished() ? reporter_.excuse(idiom::refill, conflict) : reporter_.report(conflict);
    }
  };
  bool was_read = false;
  for (const ShadowAccess& other :
       page.others.empty() ? std::array<ShadowAccess, 2>{} : page.others[cell]) {
    was_read = was_read || other.time != 0;
    // The signal that ends a copy is an atomic too, but no thread's own.
    if (other.writes ? other.moves_data : visit.access.writes) {
      check(other, [&] {
        return visit.access.writes && !context_.launch.code.is_in_flight_at_arrival(other.pc);
      });
    }
  }
  if (!page.stores.empty()) {
    check(page.stores[cell], [&] { return visit.access.writes && was_read; });
  }
}

void RaceChecker::check_coherence(const Visit& visit, AccessHistory& shadow, std::uint64_t offset) {
  if (const auto store = shadow.last_store(offset); store && visit.follows(*store)) {
    reporter_.report(conflict_of(visit, *store, offset, Conflict::Flaw::NotCoherent));
  }
}

void RaceChecker::on(const BlockStart& start) {
  ordering_.on(start);
  Block& block = blocks_.start(start.resident);
  block.shared.reset();
  block.deferred.pass_barrier();
  block.deferred.written_asynchronously = {};
  reporter_.on(start);
  lifetimes_.on(start);
  recorder_.on(start);
}

void RaceChecker::on(const BarrierRelease& release) {
  ordering_.on(release);
  if (ordering_.is_of_whole_block(release)) {
    blocks_[release.resident].deferred.pass_barrier();
  }
}

inline AccessHistory& RaceChecker::history_of(const MemoryAccess& event) {
  if (event.is_shared()) {
    return blocks_[event.owner].shared;
  }
  return buffers_.at(event.buffer, event.step.pc, [&](AccessHistory& history) {
    const CheckedLaunch& launch = context_.launch;
    history.keeps_reads = launch.buffers_that_keep_reads.contains(event.buffer) ||
                          !context_.extents.is_declared(event.buffer);
  });
}

[[gnu::always_inline]] inline void RaceChecker::check_access(const MemoryAccess& event,
                                                             LaneMask lanes) {
  if (context_.launch.records_accesses && event.is_global()) {
    recorder_.add(event, lanes);
  }
  AccessHistory& history = history_of(event);
  history.has_been_written |= event.writes();
  if (!history.keeps_reads) {
    if (!event.writes()) {
      history.has_dropped_reads = true;
      return;
    }
    if (history.has_dropped_reads) {
      throw ReadsWereNeeded(event.buffer);
    }
    history.keeps_reads = true;
  }
  const bool is_blocks_own =
      defers_reads_ && event.is_shared() && !context_.blocks[event.owner].is_in_cluster;
  DeferredReads* deferred = is_blocks_own ? &blocks_[event.owner].deferred : nullptr;
  if (deferred == nullptr || !defer_read(event, lanes, *deferred)) {
    check_now(event, lanes, history, deferred);
  }
}

void RaceChecker::on(const MemoryAccess& event) {
  if (!event.is_global() && !event.is_shared()) {
    return;
  }
  ordering_.on(event);
  if (event.semantics.polls) {
    reporter_.note_poll(event.step);
  }
  lifetimes_.on(event);
  const LaneMask lanes = event.step.lanes & ~context_.blamed_lanes;
  if (context_.launch.unused_lanes && !event.writes()) {
    check_used_elements(event, lanes);
  } else {
    check_access(event, lanes);
  }
}

[[gnu::noinline]] void RaceChecker::check_used_elements(const MemoryAccess& event, LaneMask lanes) {
  const auto& unused_lanes = context_.launch.unused_lanes;
  LaneMask in_part = 0;
  for (unsigned element = 0; element < event.elements; ++element) {
    in_part |= unused_lanes(event.step, element);
  }
  if (in_part == 0 || event.elements == 1) {
    check_access(event, lanes & ~in_part);
    return;
  }
  MemoryAccess part = event;
  part.elements = 1;
  part.is_consecutive = false;
  part.length = event.length / event.elements;
  for (unsigned element = 0; element < event.elements; ++element) {
    check_access(part, lanes & ~unused_lanes(event.step, element));
    part.first_offset += part.length;
  }
}

std::optional<ThreadStep> RaceChecker::last_store_before(const MemoryAccess& event, unsigned lane) {
  const std::optional<ShadowAccess> store = history_of(event).last_store(event.offset(lane));
  return store ? std::optional(store->step()) : std::nullopt;
}

inline ShadowAccess RaceChecker::shadow_access_of(const MemoryAccess& event) const {
  const AccessSemantics& semantics = event.semantics;
  return {.time = ordering_.now(),
          .block = event.step.block,
          .pc = event.step.pc,
          .writes = event.writes(),
          .changes = event.writes(),
          .is_strong = semantics.is_strong || event.access.kind == AccessKind::Atomic,
          .moves_data = semantics.moves_data,
          .swaps = semantics.swaps,
          .is_on_mbarrier = semantics.is_on_mbarrier,
          .frees = semantics.frees,
          .scope = semantics.is_implicit ? MemoryScope::Gpu : semantics.scope};
}

[[gnu::noinline]] void RaceChecker::check_now(const MemoryAccess& event, LaneMask lanes,
                                              AccessHistory& shadow, DeferredReads* deferred) {
  const WarpOrder& warp = ordering_.order_of(event.step.resident).warps[event.step.warp];
  Visit visit{.event = event, .access = shadow_access_of(event)};
  const Asynchrony asynchrony = event.access.asynchrony;
  visit.is_pipelined = asynchrony == Asynchrony::Pipelined;
  if (event.semantics.proxy == Proxy::Async && asynchrony != Asynchrony::None) {
    visit.proxy_layer = event.is_shared() ? Layer::SharedProxy : Layer::GlobalProxy;
  }
  if (deferred != nullptr && visit.access.writes) {
    (asynchrony == Asynchrony::None ? deferred->written : deferred->written_asynchronously)
        .cover(event.range.begin, event.range.end);
    catch_up(*deferred, event.range, warp.common.block_time(), shadow);
  }
  if (visit.access.writes && !visit.access.is_strong && asynchrony == Asynchrony::None) {
    lanes = enter_safe_stores(event, lanes, visit.access, warp, shadow);
  }
  const LaneMask silent = event.silent_lanes;
  std::uint64_t previous = UINT64_MAX;
  unsigned repeats = 0;
  for (const unsigned lane : Lanes(lanes)) {
    // A cell keeps only two of a warp's readers, so further lanes with the same clock add nothing.
    repeats = std::exchange(previous, event.offset(lane)) == event.offset(lane) ? repeats + 1 : 0;
    if (repeats >= 2 && !visit.access.writes && warp.diverged_lanes == 0) {
      continue;
    }
    if (const VectorClock* clock = &warp.of(lane); clock != visit.clock) {
      visit.clock = clock;
      visit.block_time = clock->block_time();
    }
    visit.lane = lane;
    if (silent != 0) {
      visit.is_silent = (silent >> lane & 1U) != 0;
      visit.access.changes = event.access.kind != AccessKind::Atomic || !visit.is_silent;
    }
    visit.access.agent = static_cast<std::uint16_t>(agent_of(event.step.thread(lane), asynchrony));
    visit_lane(visit, shadow);
  }
}

[[gnu::always_inline]] inline bool RaceChecker::defer_read(const MemoryAccess& event,
                                                           LaneMask lanes,
                                                           DeferredReads& deferred) {
  constexpr std::size_t max_deferred = 8192;
  if (event.writes() || event.access.asynchrony != Asynchrony::None ||
      deferred.reads.size() == max_deferred || deferred.written.overlaps(event.range) ||
      deferred.written_asynchronously.overlaps(event.range)) {
    return false;
  }
  ShadowAccess& access = deferred.reads.emplace_back(event, lanes).access;
  // A weak read has none of the flags that matter.
  access = event.semantics.is_strong
               ? shadow_access_of(event)
               : ShadowAccess{ordering_.now(), event.step.block, event.step.pc};
  access.agent = static_cast<std::uint16_t>(event.step.thread(0));
  deferred.read.cover(event.range.begin, event.range.end);
  return true;
}

/// Records the deferred reads if a write overlaps them. It records them all, so that a series of
/// writes pays the cost only once.
void RaceChecker::catch_up(DeferredReads& deferred, const ByteRange& written,
                           std::uint32_t block_time, AccessHistory& shadow) {
  const auto is_near = [&](const DeferredReads::Read& read) {
    return read.range.overlaps(written);
  };
  constexpr std::size_t max_searched = 64;
  if (!deferred.read.overlaps(written) ||
      (deferred.reads.size() <= max_searched && std::ranges::none_of(deferred.reads, is_near))) {
    return;
  }
  const auto is_past = [&](const ShadowAccess& other) {
    return other.time <= block_time && other.agent < max_block_agents;
  };
  for (const DeferredReads::Read& read : deferred.reads) {
    for (const unsigned lane : Lanes(enter_first_reads(read, shadow))) {
      ShadowAccess access = read.access;
      access.agent = static_cast<std::uint16_t>(access.agent + lane);
      for_each_cell(
          shadow, read.first_offset + static_cast<std::uint64_t>(read.distances[lane]), read.length,
          [&](AccessHistory::Page& page, std::size_t cell, std::uint64_t /*offset*/) {
            const std::array<ShadowAccess, 2>& others = others_at(page, cell);
            keep_other(page, cell, access, {is_past(others[0]), is_past(others[1])}, is_past);
          });
    }
  }
  deferred.reads.clear();
  deferred.read = {};
}

void RaceChecker::visit_lane(Visit& visit, AccessHistory& shadow) {
  for_each_cell(shadow, visit.event.offset(visit.lane), visit.event.length,
                [&](AccessHistory::Page& page, std::size_t cell, std::uint64_t offset) {
                  if (visit.proxy_layer) {
                    check_proxies(visit, page, cell, offset);
                  } else if (visit.event.semantics.is_noncoherent) {
                    check_coherence(visit, shadow, offset);
                  }
                  if (visit.access.writes && !visit.access.is_strong) {
                    visit_store(visit, page, cell, offset);
                  } else {
                    visit_other(visit, page, cell, offset);
                  }
                });
}

void RaceChecker::check_overflow_reads(const Visit& visit, const ShadowAccess& write,
                                       AccessHistory::Page& page, std::size_t cell,
                                       std::uint64_t offset) {
  page.overflow_reads.take_each(cell, [&](const ShadowAccess& read) {
    if (!visit.follows(read)) {
      check_unordered(visit, read, write, offset);
    }
  });
}

inline void RaceChecker::check_others_before_store(Visit& visit, AccessHistory::Page& page,
                                                   std::size_t cell, std::uint64_t offset,
                                                   bool is_concurrent) {
  const std::array<ShadowAccess, 2> others = std::exchange(page.others[cell], {});
  // A thread that is ordered after a counter's last atomic has seen them all, and may reset it.
  const bool has_seen_atomics = std::ranges::any_of(others, [&](const ShadowAccess& other) {
    return other.is_strong && other.time >= std::max(others[0].time, others[1].time) &&
           visit.follows(other);
  });
  for (const ShadowAccess& other : others) {
    // A concurrent store either changes nothing that was read, or races with the store before it.
    if ((is_concurrent && !other.writes) || visit.follows(other)) {
      continue;
    }
    if (!has_seen_atomics || !other.is_strong) {
      check_unordered(visit, other, visit.access, offset);
    } else if (!other.is_on_mbarrier) {
      reporter_.excuse(idiom::counter_reset, conflict_of(visit, other, offset));
    }
  }
  if (!is_concurrent && !page.overflow_reads.is_empty()) {
    check_overflow_reads(visit, visit.access, page, cell, offset);
  }
}

void RaceChecker::visit_store(Visit& visit, AccessHistory::Page& page, std::size_t cell,
                              std::uint64_t offset) {
  if (page.stores.empty()) {
    page.stores.resize(shadow_page_bytes >> page.shift);
  }
  const ShadowAccess earlier = std::exchange(page.stores[cell], visit.access);
  const bool is_concurrent = !visit.follows(earlier) && !visit.follows_in_part(earlier);
  if (!page.others.empty()) {
    check_others_before_store(visit, page, cell, offset, is_concurrent);
  }
  if (!is_concurrent) {
    return;
  }
  page.stores[cell].is_repeated = true;
  if (!earlier.is_repeated) {
    page.identical.erase(page.identical.lower_bound({cell, 0, 0}),
                         page.identical.lower_bound({cell + 1, 0, 0}));
    note_identical_store(page.identical, cell, earlier);
  }
  note_identical_store(page.identical, cell, visit.access);
  // Some instructions give an event for each lane, and have stored one lane's value by the next.
  const bool is_same_event = earlier.pc == visit.access.pc && earlier.time == visit.access.time &&
                             nearness(earlier, visit.access) == 2 &&
                             (visit.event.step.lanes >> earlier.agent % warp_size & 1U) != 0;
  if (!is_same_event) {
    const std::byte* host = visit.event.contents + offset;
    concurrent_stores_.push_back(
        {conflict_of(visit, earlier, offset), host, {host, host + (1U << page.shift)}});
  } else if (lanes_store_other_values(visit.event, visit.lane)) {
    reporter_.report(conflict_of(visit, earlier, offset));
  } else {
    reporter_.excuse(idiom::equal_stores, conflict_of(visit, earlier, offset));
  }
}

void RaceChecker::visit_other(Visit& visit, AccessHistory::Page& page, std::size_t cell,
                              std::uint64_t offset) {
  ShadowAccess access = visit.access;
  if (!page.stores.empty()) {
    const ShadowAccess& store = page.stores[cell];
    if (!visit.follows(store) &&
        (!store.is_repeated || !visit.follows_identical_store(page.identical, cell))) {
      check_unordered(visit, store, access, offset);
    }
  }
  std::array<ShadowAccess, 2>& others = others_at(page, cell);
  if (access.is_strong && (!access.moves_data || visit.is_silent)) {
    // A store that is polled, or that another thread repeats, sets a flag rather than moving data.
    for (ShadowAccess& other : others) {
      if (other.writes && !visit.follows(other)) {
        other.moves_data = false;
        access.moves_data = false;
      }
    }
  }
  std::array<bool, 2> are_past{};
  for (std::size_t i = 0; i < others.size(); ++i) {
    const ShadowAccess& other = others[i];
    are_past[i] = visit.follows(other);
    if (!are_past[i] && (other.writes || access.writes)) {
      check_unordered(visit, other, access, offset);
    }
  }
  if (access.writes && !page.overflow_reads.is_empty()) {
    check_overflow_reads(visit, access, page, cell, offset);
  }
  keep_other(page, cell, access, are_past,
             [&](const ShadowAccess& other) { return visit.follows(other); });
}

Conflict RaceChecker::conflict_of(const Visit& visit, const ShadowAccess& earlier,
                                  std::uint64_t offset, Conflict::Flaw flaw) {
  const MemoryAccess& event = visit.event;
  return {.step = event.step,
          .lane = visit.lane,
          .earlier = earlier,
          .later = visit.access,
          .space = event.access.space,
          .address = event.buffer + offset,
          .value_size = value_size_of(event.length, event.elements),
          .flaw = flaw};
}

void RaceChecker::report_concurrent_stores() {
  for (const ConcurrentStore& store : std::exchange(concurrent_stores_, {})) {
    if (std::ranges::equal(store.before, std::span(store.host, store.before.size()))) {
      reporter_.excuse(idiom::equal_stores, store.conflict);
    } else {
      reporter_.report(store.conflict);
    }
  }
}

}  // namespace ptxstep::ptx
