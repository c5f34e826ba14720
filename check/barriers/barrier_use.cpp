#include "check/barriers/barrier_use.hpp"

#include <algorithm>
#include <set>
#include <span>

namespace ptxstep::ptx {
namespace {

/// A thread that meets no barrier keeps in a register what the others have to load again.
bool loads_again(const LoweredKernel& kernel, const Op& load, std::uint32_t branch) {
  return kernel.uses[load.origin].is(Category::Load) &&
         std::ranges::any_of(std::span(kernel.ops).first(branch), [&](const Op& op) {
           return kernel.uses[op.origin].is(Category::Load, Category::Store) &&
                  op.slots[0] == load.slots[0] && op.offset == load.offset;
         });
}

/// Whether the access takes a value from the code that is jumped over along with the barrier.
bool uses_value_from_skipped_code(const LoweredKernel& kernel, std::uint32_t barrier,
                                  std::uint32_t access) {
  std::uint32_t begin = barrier;
  std::uint32_t end = barrier;
  for (std::uint32_t i = 0; i < barrier; ++i) {
    if (const Op& op = kernel.ops[i];
        op.flow == Flow::Branch && op.target > barrier && op.target <= access) {
      begin = std::min(begin, i);
      end = std::max(end, op.target);
    }
  }
  std::set<Slot> needed;
  const auto is_needed = [&](const RegisterUse& use) { return needed.contains(use.slot); };
  for (std::uint32_t i = access; i > begin; --i) {
    const InstructionUses& uses = kernel.uses[kernel.ops[i].origin];
    if (i != access && std::ranges::none_of(uses.writes, is_needed)) {
      continue;
    }
    if (i < end && !loads_again(kernel, kernel.ops[i], begin)) {
      return true;
    }
    for (const RegisterUse& use : uses.reads) {
      needed.insert(use.slot);
    }
  }
  return false;
}

}  // namespace

/// The compiler joins the last stores of an early exit and of the main path into one, to which each
/// path brings its own value.
bool BarrierUse::may_be_early_exit(const LoweredKernel& kernel, std::uint32_t barrier,
                                   std::uint32_t access) {
  const auto [found, is_new] = merged_tails_.try_emplace({barrier, access});
  if (is_new) {
    found->second = uses_value_from_skipped_code(kernel, barrier, access);
  }
  return found->second;
}

void BarrierUse::start_block(Block& state, const BlockState& block) {
  state.first_arrivals = {};
  state.skipped_into.clear();
  state.comers.clear();
  state.last_accesses.resize(block.warps.size());
  for (auto& accesses : state.last_accesses) {
    accesses.clear();
  }
}

void BarrierUse::note_access(Block& state, const Op& op, Warp& warp, LaneMask lanes) {
  const auto number = static_cast<std::uint32_t>(&op - warp.block->launch->kernel->ops.data());
  auto& accesses = state.last_accesses[warp.index];
  if (accesses.size() == 1 && (accesses[0].second & ~lanes) == 0) {
    accesses[0] = {number, lanes};
  } else {
    std::erase_if(accesses, [&](auto& each) { return (each.second &= ~lanes) == 0; });
    accesses.emplace_back(number, lanes);
  }
  if (!state.skipped_into.empty()) {
    check_skipped_into(state, number);
  }
}

/// Threads may leave early. But these went round the barrier, to code that the others reach too.
void BarrierUse::check_skipped_into(Block& state, std::uint32_t op) {
  const auto skipped = state.skipped_into.find(op);
  if (skipped == state.skipped_into.end()) {
    return;
  }
  const auto [barrier, skipper] = skipped->second;
  state.skipped_into.erase(skipped);
  if (mismatched_.contains(log_.place_number(barrier.op))) {
    return;
  }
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
  mismatched_.insert({log_.place_number(log_.moment_of(site).op), log_.place_number(other.op)});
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
    state.comers[log_.place_number(path.pc)][warp.index] |= path.lanes;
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
      LaneMask gone = lanes & ~warp.live;
      // A store that the compiler has made of two may have no line.
      if (gone == 0 || op <= barrier.op || op >= own_end ||
          (log_.has_line(barrier.op) && !log_.has_line(op))) {
        continue;
      }
      // Those that have been here before are leaving a loop that the rest go on with.
      if (may_be_early_exit(*block.launch->kernel, barrier.op, op)) {
        gone &= state.comers[log_.place_number(barrier.op)][warp.index];
      }
      if (gone != 0) {
        const Moment skipper{0, barrier.block, op, warp.index * warp_size + first_lane(gone)};
        state.skipped_into.try_emplace(op, barrier, skipper);
      }
    }
  }
}

}  // namespace ptxstep::ptx
