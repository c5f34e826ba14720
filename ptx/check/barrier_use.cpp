#include "ptx/check/barrier_use.hpp"

#include <algorithm>

namespace ptxstep::ptx {

void BarrierUse::start_block(Block& state, const BlockState& block) {
  state.first_arrivals = {};
  state.skipped_into.clear();
  state.last_accesses.resize(block.warps.size());
  for (auto& accesses : state.last_accesses) {
    accesses.clear();
  }
}

void BarrierUse::note_access(Block& state, const Op& op, Warp& warp, LaneMask lanes) {
  const auto number = static_cast<std::uint32_t>(&op - warp.block->launch->kernel->ops.data());
  auto& accesses = state.last_accesses[warp.index];
  std::erase_if(accesses, [&](auto& each) { return (each.second &= ~lanes) == 0; });
  accesses.emplace_back(number, lanes);

  // Threads may leave early. But these went round the barrier, to code that the others reach too.
  const auto skipped = state.skipped_into.find(number);
  if (skipped == state.skipped_into.end()) {
    return;
  }
  const auto [barrier, skipper] = skipped->second;
  state.skipped_into.erase(skipped);
  if (FindingLog::Entry* entry = log_.add(FindingKind::Barrier, barrier, "skipped")) {
    entry->finding.message =
        fmt::format("not all of the block's threads come to this barrier: {} goes round it, to {}",
                    log_.name_thread(skipper, &barrier),
                    place_of(log_.finding_of(skipper, FindingKind::Barrier)));
  }
}

void BarrierUse::check_collective(const Op& op, Warp& warp, LaneMask lanes) {
  for (const unsigned lane : Lanes(lanes)) {
    const auto members = warp.get<LaneMask>(op.slots[0], lane);
    FindingLog::Entry* entry = (members >> lane & 1U) == 0
                                   ? log_.add(FindingKind::Barrier, {op, warp, lane}, "mask")
                                   : nullptr;
    if (entry != nullptr) {
      entry->finding.message =
          fmt::format("lane {} runs {} with the mask {:#010x}, which leaves it out", lane,
                      log_.opcode_of(entry->cause.op), members);
    }
  }
}

void BarrierUse::report_apart(const Site& site, const Moment& other, std::string_view rule) {
  if (FindingLog::Entry* entry = log_.add(FindingKind::Barrier, site, "apart", other.op)) {
    const Finding there = log_.finding_of(other, FindingKind::Barrier);
    entry->finding.message =
        fmt::format("this barrier pairs with another, where {} is, at {}: {}",
                    log_.name_thread(other, &entry->cause), place_of(there), rule);
    entry->finding.other = {there.file, there.line, there.ptx_line, there.block, there.thread};
  }
}

void BarrierUse::check_arrival(Block& state, Warp& warp, std::uint32_t number) {
  const std::vector<Op>& ops = warp.block->launch->kernel->ops;
  std::optional<Block::Arrival>& first = state.first_arrivals[number];
  for (const Path& path : warp.paths) {
    const Site site{ops[path.pc], warp, first_lane(path.lanes)};
    const auto threads = warp.get<std::uint32_t>(site.op.slots[1], site.lane);
    first = first.value_or(Block::Arrival{log_.moment_of(site), threads});
    const std::uint64_t whole = warp.block->warps.size() * warp_size;
    const bool is_elsewhere = log_.place_number(first->moment.op) != log_.place_number(path.pc) &&
                              rules_.of(site.op).is_aligned &&
                              rules_.of(ops[first->moment.op]).is_aligned;
    // PTX lets warps meet at different instructions, and __syncthreads does not.
    const bool is_syncthreads =
        number == 0 && threads == 0 && log_.has_line(path.pc) && log_.has_line(first->moment.op);
    if ((threads != 0 ? threads : whole) != (first->threads != 0 ? first->threads : whole)) {
      report_apart(site, first->moment, "they expect different numbers of threads");
    } else if (is_elsewhere && first->moment.thread / warp_size == warp.index) {
      report_apart(site, first->moment, "a warp's threads must all come to the same one");
    } else if (is_elsewhere && is_syncthreads) {
      report_apart(site, first->moment,
                   "a block's threads must all come to the same __syncthreads");
    }
  }
}

void BarrierUse::check_release(Block& state, BlockState& block, std::uint32_t number) {
  const std::optional<Block::Arrival> arrival = std::exchange(state.first_arrivals[number], {});
  if (!arrival || arrival->threads != 0) {
    return;
  }
  const Moment& barrier = arrival->moment;
  // Only within the kernel's own ops does a later one follow an earlier.
  std::uint32_t own_end = UINT32_MAX;
  for (const auto& [address, function] : block.launch->kernel->functions) {
    own_end = function.entry != 0 ? std::min(own_end, function.entry) : own_end;
  }
  for (Warp& warp : block.warps) {
    for (const auto& [op, lanes] : state.last_accesses[warp.index]) {
      // The compiler joins the last stores of an early exit and of the main path, and gives it no
      // line.
      const bool is_merged = log_.has_line(barrier.op) && !log_.has_line(op);
      if (const LaneMask gone = lanes & ~warp.live;
          gone != 0 && op > barrier.op && op < own_end && !is_merged) {
        const Moment skipper{0, barrier.block, op, warp.index * warp_size + first_lane(gone)};
        state.skipped_into.try_emplace(op, barrier, skipper);
      }
    }
  }
}

}  // namespace ptxstep::ptx
