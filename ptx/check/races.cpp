#include "ptx/check/races.hpp"

#include <algorithm>

namespace ptxstep::ptx {
namespace {

/// Two strong accesses are in order if each one's scope takes in the other thread. A plain load is
/// also how a compare-and-swap loop gets its first guess.
bool may_overlap(const Touch& a, const Touch& b) {
  if (!a.writes && !b.writes) {
    return true;
  }
  if (a.is_strong && b.is_strong) {
    return a.block == b.block || (a.spans_blocks && b.spans_blocks);
  }
  return (a.swaps && !b.writes) || (b.swaps && !a.writes);
}

/// The nearer an earlier access is to the present one, the less is lost by keeping only the
/// present.
int nearness(const Touch& a, const Touch& b) {
  return a.block != b.block ? 0 : 1 + (a.agent / warp_size == b.agent / warp_size ? 1 : 0);
}

/// Whether a lower lane of the same plain store has the same address and another value.
bool lanes_store_other_values(const Accesses& accesses, unsigned lane) {
  const Op& op = accesses.op;
  const std::uint32_t width = width_of(op.modes.type);
  for (const unsigned other : Lanes(accesses.lanes & ((1U << lane) - 1))) {
    for (std::size_t i = 1; i <= op.modes.count && accesses.offset(other) == accesses.offset(lane);
         ++i) {
      if (accesses.warp.get_bits(op.slots[i], other, width) !=
          accesses.warp.get_bits(op.slots[i], lane, width)) {
        return true;
      }
    }
  }
  return false;
}

template <typename Visit>
void for_each_cell(ShadowMemory& shadow, std::uint64_t begin, std::uint64_t length,
                   const Visit& visit) {
  const auto finest = static_cast<unsigned>(std::countr_zero(begin | length | 4));
  for (std::uint64_t offset = begin; offset < begin + length;) {
    ShadowMemory::Page& page = shadow.page(offset);
    if (finest < page.shift) {
      page.refine(finest);
    }
    visit(page, offset % ShadowMemory::page_bytes >> page.shift, offset);
    offset += 1U << page.shift;
  }
}

std::array<Touch, 2>& others_at(ShadowMemory::Page& page, std::size_t cell) {
  if (page.others.empty()) {
    page.others.resize(ShadowMemory::page_bytes >> page.shift);
  }
  return page.others[cell];
}

std::string name_access(const Touch& touch) {
  return fmt::format("{}{}", touch.agent >= most_block_agents ? "asynchronous " : "",
                     touch.writes ? "write" : "read");
}

}  // namespace

inline bool Races::Visit::follows(const Touch& earlier) const {
  if (earlier.block == touch.block && earlier.agent < most_block_agents &&
      (earlier.time <= block_time || earlier.agent == touch.agent % most_block_agents)) {
    return true;
  }
  return earlier.time == 0 || known->covers(earlier.block, earlier.agent, earlier.time);
}

void Races::check(const Execution& execution, const Accesses& accesses, LaneMask lanes,
                  const BlockOrder& order, ShadowMemory& shadow, PutOffReads* put_off) {
  const Rule& rule = *execution.rule;
  const WarpOrder& warp = order.warps[accesses.warp.index];
  Visit visit{execution, accesses};
  visit.touch = {.time = ordering_.now(),
                 .block = order.number,
                 .op = static_cast<std::uint32_t>(&accesses.op -
                                                  accesses.warp.block->launch->kernel->ops.data()),
                 .writes = accesses.access.kind != AccessKind::Load,
                 .is_strong = rule.is_strong || accesses.access.kind == AccessKind::Atomic,
                 .spans_blocks = rule.spans_blocks || rule.kind == Rule::Kind::Other,
                 .swaps = rule.swaps};
  if (put_off != nullptr && visit.touch.writes) {
    (accesses.access.asynchrony == Asynchrony::None ? put_off->written
                                                    : put_off->written_asynchronously)
        .cover(accesses.range.begin, accesses.range.end);
    catch_up(*put_off, accesses.range, warp.common.block_time(), shadow);
  } else if (put_off != nullptr && put_off_read(visit, lanes, *put_off)) {
    return;
  }
  std::uint64_t previous = UINT64_MAX;
  unsigned repeats = 0;
  for (const unsigned lane : Lanes(lanes)) {
    // Only two readers of a place are kept, so more that know the same show nothing new.
    repeats =
        std::exchange(previous, accesses.offset(lane)) == accesses.offset(lane) ? repeats + 1 : 0;
    if (repeats >= 2 && !visit.touch.writes && warp.lanes_apart == 0) {
      continue;
    }
    if (const Knowledge* known = &warp.of(lane); known != visit.known) {
      visit.known = known;
      visit.block_time = known->block_time();
    }
    visit.lane = lane;
    visit.touch.agent = static_cast<std::uint16_t>(
        agent_of(accesses.warp.index * warp_size + lane, accesses.access.asynchrony));
    visit_lane(visit, shadow);
  }
}

bool Races::put_off_read(const Visit& visit, LaneMask lanes, PutOffReads& put_off) {
  constexpr std::size_t most_put_off = 8192;
  const Accesses& accesses = visit.accesses;
  if (accesses.access.asynchrony != Asynchrony::None || put_off.reads.size() == most_put_off ||
      put_off.written.overlaps(accesses.range) ||
      put_off.written_asynchronously.overlaps(accesses.range)) {
    return false;
  }
  put_off.reads.push_back({visit.touch, lanes, accesses.range, accesses.length,
                           accesses.first_offset, *accesses.distances});
  put_off.reads.back().touch.agent = static_cast<std::uint16_t>(accesses.warp.index * warp_size);
  put_off.read.cover(accesses.range.begin, accesses.range.end);
  return true;
}

/// All of them are entered, so that a run of writes pays for this only once.
void Races::catch_up(PutOffReads& put_off, const ByteRange& written, std::uint32_t block_time,
                     ShadowMemory& shadow) {
  const auto is_near = [&](const PutOffReads::Read& read) { return read.range.overlaps(written); };
  constexpr std::size_t most_searched = 64;
  if (!put_off.read.overlaps(written) ||
      (put_off.reads.size() <= most_searched && std::ranges::none_of(put_off.reads, is_near))) {
    return;
  }
  for (const PutOffReads::Read& read : put_off.reads) {
    for (const unsigned lane : Lanes(read.lanes)) {
      Touch touch = read.touch;
      touch.agent = static_cast<std::uint16_t>(touch.agent + lane);
      for_each_cell(
          shadow, read.first_offset + static_cast<std::uint64_t>(read.distances[lane]), read.length,
          [&](ShadowMemory::Page& page, std::size_t cell, std::uint64_t /*offset*/) {
            std::array<Touch, 2>& others = others_at(page, cell);
            const auto spare = [&](const Touch& other) {
              const bool is_past = other.time <= block_time && other.agent < most_block_agents;
              return is_past ? 3 : nearness(other, touch);
            };
            others[spare(others[0]) > spare(others[1]) ? 0 : 1] = touch;
          });
    }
  }
  put_off.reads.clear();
  put_off.read = {};
}

void Races::visit_lane(Visit& visit, ShadowMemory& shadow) {
  for_each_cell(shadow, visit.accesses.offset(visit.lane), visit.accesses.length,
                [&](ShadowMemory::Page& page, std::size_t cell, std::uint64_t offset) {
                  if (visit.touch.writes && !visit.touch.is_strong) {
                    visit_store(visit, page, cell, offset);
                  } else {
                    visit_other(visit, page, cell, offset);
                  }
                });
}

void Races::visit_store(Visit& visit, ShadowMemory::Page& page, std::size_t cell,
                        std::uint64_t offset) {
  if (page.stores.empty()) {
    page.stores.resize(ShadowMemory::page_bytes >> page.shift);
  }
  if (!page.others.empty()) {
    const std::array<Touch, 2> others = std::exchange(page.others[cell], {});
    // Whoever has seen a counter's last atomic has seen the rest, and may reset it.
    const bool has_seen_atomics = std::ranges::any_of(others, [&](const Touch& other) {
      return other.is_strong && other.time >= std::max(others[0].time, others[1].time) &&
             visit.follows(other);
    });
    for (const Touch& other : others) {
      const bool is_seen = has_seen_atomics && other.is_strong;
      if (!is_seen && !visit.follows(other)) {
        report(conflict_of(visit, other, offset));
      }
    }
  }
  const Touch earlier = std::exchange(page.stores[cell], visit.touch);
  if (visit.follows(earlier)) {
    return;
  }
  page.stores[cell].is_repeated = true;
  const bool is_same_instruction = earlier.op == visit.touch.op &&
                                   earlier.time == visit.touch.time &&
                                   nearness(earlier, visit.touch) == 2;
  if (!is_same_instruction) {
    const std::byte* host = visit.accesses.host + offset;
    rival_stores_.push_back(
        {conflict_of(visit, earlier, offset), host, {host, host + (1U << page.shift)}});
  } else if (visit.execution.rule->kind == Rule::Kind::Store &&
             lanes_store_other_values(visit.accesses, visit.lane)) {
    report(conflict_of(visit, earlier, offset));
  }
}

void Races::visit_other(Visit& visit, ShadowMemory::Page& page, std::size_t cell,
                        std::uint64_t offset) {
  const Touch& touch = visit.touch;
  if (!page.stores.empty()) {
    // Of several threads that stored one value, the reader may be any.
    const Touch& store = page.stores[cell];
    const bool may_be_own = store.is_repeated && nearness(store, touch) == 2;
    if (!may_be_own && !visit.follows(store)) {
      report(conflict_of(visit, store, offset));
    }
  }
  std::array<Touch, 2>& others = others_at(page, cell);
  std::array<int, 2> spare{};
  for (std::size_t i = 0; i < others.size(); ++i) {
    const Touch& other = others[i];
    const bool is_ordered = visit.follows(other);
    if (!is_ordered && !may_overlap(other, touch)) {
      report(conflict_of(visit, other, offset));
    }
    const bool is_last_store = other.writes && !touch.writes &&
                               (!others[1 - i].writes || other.time >= others[1 - i].time);
    spare[i] = is_ordered ? 3 : nearness(other, touch);
    spare[i] = is_last_store ? -1 : spare[i];
  }
  others[spare[0] > spare[1] ? 0 : 1] = touch;
}

Races::Conflict Races::conflict_of(const Visit& visit, const Touch& earlier,
                                   std::uint64_t offset) const {
  const Accesses& accesses = visit.accesses;
  const std::uint64_t address =
      offset + (accesses.region != nullptr ? accesses.region->address() : 0);
  return {{accesses.op, accesses.warp, visit.lane}, earlier, visit.touch,
          extents_.around(accesses, address),       address, accesses.length};
}

void Races::report(const Conflict& conflict) {
  const auto& [site, earlier, later, extent, address, length] = conflict;
  std::uint32_t writer = earlier.writes ? earlier.op : later.op;
  writer = later.writes ? std::min(writer, later.op) : writer;
  FindingLog::Entry* entry = log_.add(FindingKind::Race, site, extent.name, writer);
  if (entry == nullptr) {
    return;
  }
  const Moment other{0, earlier.block, earlier.op, earlier.agent % most_block_agents};
  std::string_view lack = "no barrier or fence orders them";
  if (earlier.agent >= most_block_agents) {
    lack = "nothing waited for that to finish";
  } else if (earlier.is_strong && later.is_strong) {
    lack = "their scopes do not reach the other block";
  } else if (nearness(earlier, later) == 2) {
    lack = "no __syncwarp or barrier orders them";
  }
  const Finding there = log_.finding_of(other, FindingKind::Race);
  entry->explain = Explain::Addresses;
  entry->finding.message = fmt::format(
      "this {} of {} races with the {} by {} at {}: {}", name_access(later),
      extent.locate(entry->finding, address, value_size_of(site.op, length)), name_access(earlier),
      log_.name_thread(other, &entry->cause), place_of(there), lack);
  entry->finding.other = {there.file, there.line, there.ptx_line, there.block, there.thread};
}

void Races::report_rival_stores() {
  for (const RivalStore& rival : std::exchange(rival_stores_, {})) {
    if (!std::ranges::equal(rival.before, std::span(rival.host, rival.before.size()))) {
      report(rival.conflict);
    }
  }
}

std::optional<Touch> Races::last_store(ShadowMemory& shadow, std::uint64_t offset) {
  const ShadowMemory::Page& page = shadow.page(offset);
  const std::size_t cell = offset % ShadowMemory::page_bytes >> page.shift;
  Touch last = page.stores.empty() ? Touch{} : page.stores[cell];
  for (const Touch& other : page.others.empty() ? std::array<Touch, 2>{} : page.others[cell]) {
    last = other.writes && other.time >= last.time ? other : last;
  }
  return last.time != 0 ? std::optional(last) : std::nullopt;
}

}  // namespace ptxstep::ptx
