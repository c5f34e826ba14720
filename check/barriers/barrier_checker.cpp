#include "check/barriers/barrier_checker.hpp"

#include <algorithm>
#include <utility>

#include "ptx/warp/lane_values.hpp"

namespace ptxstep::ptx {

void BarrierChecker::on(const BlockStart& start) {
  Block& block = blocks_.start(start.resident);
  block.first_arrivals = {};
  block.skipped_into.clear();
  block.arrived_lanes.clear();
  block.last_accesses.resize(warp_count_of(start));
  for (WarpAccesses& accesses : block.last_accesses) {
    accesses.last = {};
    accesses.earlier.clear();
  }
}

[[gnu::noinline]] void BarrierChecker::put_aside(WarpAccesses& accesses, LaneMask newer) {
  accesses.earlier.push_back(accesses.last);
  for (WarpAccesses::Entry& entry : accesses.earlier) {
    entry.lanes &= ~newer;
  }
  std::erase_if(accesses.earlier, [](const auto& entry) { return entry.lanes == 0; });
}

/// Threads may exit early, but must not bypass a barrier into code that the other threads also run.
[[gnu::noinline]] void BarrierChecker::check_skipped_into(Block& block, Pc pc) {
  const auto skipped = block.skipped_into.find(pc);
  if (skipped == block.skipped_into.end()) {
    return;
  }
  const auto [barrier, skipper] = skipped->second;
  block.skipped_into.erase(skipped);
  if (mismatched_.contains(code_.place_number(barrier.pc))) {
    return;
  }
  if (FindingLog::Entry* entry = log_.add(FindingKind::Barrier, barrier, "skipped")) {
    entry->finding.message = fmt::format(
        "not all of the block's threads reach this barrier: {} skips it, and goes to {}",
        log_.name_thread(skipper, &barrier),
        name_place(log_.finding_of(skipper, FindingKind::Barrier)));
  }
}

void BarrierChecker::on(const CollectiveArrival& arrival) {
  LaneMask named = 0;
  for (std::size_t lane = 0; lane < warp_size; ++lane) {
    named |= arrival.masks[lane] & lane_bits<LaneMask>[lane];
  }
  for (const unsigned lane : Lanes(arrival.step.lanes & ~named)) {
    if (FindingLog::Entry* entry =
            log_.add(FindingKind::Barrier, arrival.step.of_lane(lane), "mask")) {
      entry->finding.message =
          fmt::format("lane {} runs {} with the mask {:#010x}, which does not include that lane",
                      lane, code_.opcode_at(arrival.step.pc), arrival.masks[lane]);
    }
  }
}

void BarrierChecker::report_apart(const ThreadStep& step, const ThreadStep& other,
                                  std::string_view rule) {
  mismatched_.insert({code_.place_number(step.pc), code_.place_number(other.pc)});
  if (FindingLog::Entry* entry = log_.add(FindingKind::Barrier, step, "apart", other.pc)) {
    const Finding there = log_.finding_of(other, FindingKind::Barrier);
    entry->finding.message =
        fmt::format("this barrier pairs with a different one, where {} waits, at {}: {}",
                    log_.name_thread(other, &entry->cause), name_place(there), rule);
    entry->finding.other = there.place();
  }
}

void BarrierChecker::on(const BarrierArrival& arrival) {
  Block& block = blocks_[arrival.step.resident];
  const ThreadStep step = arrival.step.of_lane(first_lane(arrival.step.lanes));
  std::optional<Block::Arrival>& first = block.first_arrivals.at(arrival.number);
  first = first.value_or(Block::Arrival{step, arrival.threads, arrival.is_aligned});
  const std::uint64_t place = code_.place_number(step.pc);
  block.arrived_lanes[place].at(arrival.step.warp) |= arrival.step.lanes;

  const auto count_of = [&](std::uint32_t threads) {
    return threads != 0 ? threads : block.last_accesses.size() * warp_size;
  };
  if (count_of(arrival.threads) != count_of(first->threads)) {
    report_apart(step, first->step, "they expect different numbers of threads");
    return;
  }
  if (first->step.pc == step.pc || code_.place_number(first->step.pc) == place ||
      !arrival.is_aligned || !first->is_aligned) {
    return;
  }
  // PTX lets warps meet at different barrier instructions, but __syncthreads does not.
  const bool is_syncthreads = arrival.number == 0 && arrival.threads == 0 &&
                              code_.has_line(step.pc) && code_.has_line(first->step.pc);
  if (first->step.thread / warp_size == arrival.step.warp) {
    report_apart(step, first->step, "all of a warp's threads must reach the same one");
  } else if (is_syncthreads) {
    report_apart(step, first->step, "all of a block's threads must reach the same __syncthreads");
  }
}

void BarrierChecker::on(const BarrierRelease& release) {
  Block& block = blocks_[release.resident];
  const std::optional<Block::Arrival> arrival =
      std::exchange(block.first_arrivals.at(release.number), {});
  if (!arrival || arrival->threads != 0) {
    return;
  }
  for (std::uint32_t warp = 0; warp < block.last_accesses.size(); ++warp) {
    const WarpAccesses& accesses = block.last_accesses[warp];
    const LaneMask exited = ~residents_[release.resident].live[warp];
    for (const WarpAccesses::Entry& entry : accesses.earlier) {
      note_skippers(block, arrival->step, warp, entry.among(exited));
    }
    note_skippers(block, arrival->step, warp, accesses.last.among(exited));
  }
}

/// `last` is the last access of some lanes that have exited.
void BarrierChecker::note_skippers(Block& block, const ThreadStep& barrier, std::uint32_t warp,
                                   const WarpAccesses::Entry& last) {
  auto [pc, gone, previous] = last;
  // A higher Pc means later execution only within the kernel's own code. A store that the compiler
  // has merged from two may have no line.
  if (gone == 0 || pc <= barrier.pc || pc >= code_.end_of_kernel() ||
      (code_.has_line(barrier.pc) && !code_.has_line(pc))) {
    return;
  }
  // Lanes that have arrived at this barrier before are leaving a loop that the others continue.
  if (code_.may_be_merged_tail(barrier.pc, previous, pc)) {
    gone &= block.arrived_lanes[code_.place_number(barrier.pc)].at(warp);
  }
  if (gone != 0) {
    const ThreadStep skipper{0, barrier.block, pc, warp * warp_size + first_lane(gone)};
    block.skipped_into.try_emplace(pc, barrier, skipper);
  }
}

}  // namespace ptxstep::ptx
