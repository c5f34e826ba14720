#include "check/races/block_lifetimes.hpp"

#include "check/races/idioms.hpp"

namespace ptxstep::ptx {

void BlockLifetimes::add_use(const MemoryAccess& event) {
  const AccessSemantics& semantics = event.semantics;
  const Asynchrony kind = event.access.asynchrony;
  // The signal that ends an asynchronous operation is part of that operation.
  if (semantics.is_implicit && kind == Asynchrony::None && !semantics.is_on_mbarrier) {
    return;
  }
  const std::uint32_t owner = context_.blocks[event.owner].number;
  const WarpOrder& order = ordering_.order_of(event.step.resident).warps[event.step.warp];
  for (const unsigned lane : Lanes(event.step.lanes & ~context_.blamed_lanes)) {
    const Use use{event.step.of_lane(lane), ordering_.now(), event.address(lane),
                  value_size_of(event.length, event.elements)};
    if (owner != event.step.block && !order.of(lane).knows_of(owner)) {
      report(use, owner, "may not have started: no cluster barrier comes before the access");
    }
    uses_[event.owner][{use.step.block, agent_of(use.step.thread, kind)}] = use;
  }
}

/// A block lasts as long as any of its threads.
bool BlockLifetimes::is_awaited(std::uint32_t resident, std::uint32_t agent, const Use& use) const {
  const auto covers = [&](const VectorClock& clock) {
    return clock.covers(use.step.block, agent, use.time) ||
           clock.covers(use.step.block, agent, use.time, Layer::Reads);
  };
  return std::ranges::any_of(ordering_.order_of(resident).warps, [&](const WarpOrder& warp) {
    return covers(warp.common) || std::ranges::any_of(warp.apart, covers);
  });
}

void BlockLifetimes::on(const ThreadExit& exit) {
  const std::uint32_t resident = exit.step.resident;
  if (uses_[resident].empty() || context_.blocks[resident].live_warps() != 0) {
    return;
  }
  for (const auto& [user, use] : uses_[resident]) {
    if (is_awaited(resident, user.second, use)) {
      continue;
    }
    if (user.first != exit.step.block) {
      report(use, exit.step.block,
             "may have exited: nothing keeps it running until after the access");
    } else if (context_.launch.strictness == Strictness::Strict) {
      report(use, exit.step.block, "exits without waiting for this copy");
    } else {
      context_.log.tolerate(idiom::unfinished_copy, use.step);
    }
  }
}

void BlockLifetimes::report(const Use& use, std::uint32_t owner, std::string_view why) {
  if (FindingLog::Entry* entry =
          context_.log.add(FindingKind::Race, use.step, why, use.step.users_pc())) {
    const std::string element = context_.extents.around(Space::Shared, use.address)
                                    .locate(entry->finding, use.address, use.value_size);
    entry->finding.message = fmt::format("{} is in block {}, which {}", element,
                                         to_string(position_in(context_.launch.grid, owner)), why);
  }
}

}  // namespace ptxstep::ptx
