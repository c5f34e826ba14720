#include "ptx/exec/machine/synchronization.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"

namespace ptxstep::ptx {
namespace {

const Op& op_at(const Warp& warp, const Path& path) {
  return warp.block->launch->kernel->ops[path.pc];
}

std::uint32_t barrier_operand(Warp& warp, const Path& path, std::size_t slot) {
  return warp.get<std::uint32_t>(op_at(warp, path).slots[slot], first_lane(path.lanes));
}

/// The lanes of a waiting path whose members all wait at the same kind of op with the same mask.
LaneMask completed_lanes(const Warp& warp, const Path& path) {
  const Op& op = op_at(warp, path);
  LaneMask alike = 0;
  for (const Path& other : warp.paths) {
    if (other.state == Path::State::AtCollective && op_at(warp, other).handler == op.handler &&
        op_at(warp, other).modes == op.modes) {
      alike |= other.lanes;
    }
  }
  LaneMask completed = 0;
  for (LaneMask left = path.lanes; left != 0;) {
    const LaneMask members = warp.members[first_lane(left)];
    LaneMask agreeing = 0;
    for (const unsigned lane : Lanes(alike)) {
      agreeing |= warp.members[lane] == members ? 1U << lane : 0;
    }
    completed |= (members & warp.live & ~agreeing) == 0 ? agreeing & path.lanes : 0;
    left &= ~agreeing;
  }
  return completed;
}

void pass_barrier(Warp& warp, Path& path, const Barrier& barrier) {
  const Op& op = op_at(warp, path);
  const auto kind = op.modes.variant_as<BarrierKind>();
  if (kind == BarrierKind::Count) {
    for (const unsigned lane : Lanes(path.lanes)) {
      warp.set(op.slots[3], lane, barrier.true_votes);
    }
  } else if (kind == BarrierKind::All || kind == BarrierKind::Any) {
    const bool result =
        kind == BarrierKind::All ? barrier.false_votes == 0 : barrier.true_votes != 0;
    warp.set_predicate(op.slots[3], path.lanes, result ? all_lanes : 0);
  }
  path.state = Path::State::Ready;
  ++path.pc;
}

std::string describe_wait(Warp& warp, const Path& path) {
  const std::uint32_t line = warp.block->launch->kernel->origins[op_at(warp, path).origin].ptx_line;
  if (path.state == Path::State::AtCollective) {
    return fmt::format("for lanes {:#010x} at PTX line {}", warp.members[first_lane(path.lanes)],
                       line);
  }
  return fmt::format("at barrier {} at PTX line {}", barrier_operand(warp, path, 0), line);
}

}  // namespace

bool try_collective(const Op& op, Warp& warp, LaneMask lanes) {
  LaneMask needed = 0;
  for (const unsigned lane : Lanes(lanes)) {
    warp.members[lane] = warp.get<LaneMask>(op.slots[0], lane);
    warp.offers[lane] = warp.get_bits(op.slots[1], lane, op.widths[1]);
    needed |= warp.members[lane];
  }
  if ((needed & warp.live & ~lanes) != 0) {
    return false;
  }
  warp.participants = lanes;
  op.handler(op, warp, lanes);
  return true;
}

void release_collectives(Warp& warp) {
  warp.participants = 0;
  for (const Path& path : warp.paths) {
    if (path.state == Path::State::AtCollective) {
      warp.participants |= completed_lanes(warp, path);
    }
  }
  for (std::size_t i = warp.participants == 0 ? 0 : warp.paths.size(); i-- > 0;) {
    Path& path = warp.paths[i];
    const LaneMask lanes = path.lanes & warp.participants;
    if (lanes != 0) {
      const Op& op = op_at(warp, path);
      op.handler(op, warp, lanes);
      path.lanes &= ~lanes;
      Path released{.lanes = lanes, .pc = path.pc + 1, .calls = path.calls};
      warp.paths.push_back(std::move(released));
    }
  }
  std::erase_if(warp.paths, [](const Path& path) { return path.lanes == 0; });
}

void arrive_at_barrier(Warp& warp) {
  const Path& first = warp.paths.front();
  const auto is_with_first = [&](const Path& path) {
    return path.state == Path::State::AtBarrier &&
           barrier_operand(warp, path, 0) == barrier_operand(warp, first, 0);
  };
  if (!std::ranges::all_of(warp.paths, is_with_first)) {
    return;
  }
  BlockState& block = *warp.block;
  const std::uint32_t number = barrier_operand(warp, first, 0);
  const std::uint32_t threads = barrier_operand(warp, first, 1);
  if (number >= block.barriers.size() || threads % warp_size != 0) {
    raise_fault({op_at(warp, first), warp, first_lane(first.lanes)}, FindingKind::Barrier,
                fmt::format("there is no barrier {} for {} threads: barriers are numbered 0 to 15 "
                            "and count whole warps",
                            number, threads));
  }
  Barrier& barrier = block.barriers[number];
  ++barrier.arrived_warps;
  barrier.expected_warps = threads / warp_size == block.warps.size() ? 0 : threads / warp_size;
  for (Path& path : warp.paths) {
    const Op& op = op_at(warp, path);
    const LaneMask votes = warp.predicate(op.slots[2]);
    barrier.true_votes += static_cast<std::uint32_t>(std::popcount(votes & path.lanes));
    barrier.false_votes += static_cast<std::uint32_t>(std::popcount(~votes & path.lanes));
    if (op.modes.variant_as<BarrierKind>() == BarrierKind::Arrive) {
      pass_barrier(warp, path, barrier);
    } else {
      path.state = Path::State::InBarrier;
      barrier.waiting_warps |= 1U << warp.index;
    }
  }
  release_barriers(block);
}

void release_barriers(BlockState& block) {
  const auto live_warps = static_cast<std::uint32_t>(
      std::ranges::count_if(block.warps, [](const Warp& warp) { return warp.live != 0; }));
  for (Barrier& barrier : block.barriers) {
    const std::uint32_t expected =
        barrier.expected_warps != 0 ? barrier.expected_warps : live_warps;
    if (barrier.arrived_warps == 0 || barrier.arrived_warps < expected) {
      continue;
    }
    for (const unsigned index : Lanes(barrier.waiting_warps)) {
      for (Path& path : block.warps[index].paths) {
        if (path.state == Path::State::InBarrier) {
          pass_barrier(block.warps[index], path, barrier);
        }
      }
    }
    barrier = {};
  }
}

Finding describe_deadlock(BlockState& block) {
  struct Waiters {
    std::uint32_t first_thread = UINT32_MAX;
    std::uint64_t count = 0;
  };
  std::map<std::string, Waiters> waits;
  for (Warp& warp : block.warps) {
    for (const Path& path : warp.paths) {
      Waiters& waiters = waits[describe_wait(warp, path)];
      waiters.first_thread =
          std::min(waiters.first_thread, warp.index * warp_size + first_lane(path.lanes));
      waiters.count += static_cast<std::uint64_t>(std::popcount(path.lanes));
    }
  }
  std::vector<std::string> parts;
  parts.reserve(waits.size());
  for (const auto& [wait, waiters] : waits) {
    parts.push_back(fmt::format("{} from thread {} {} {}", counted(waiters.count, "thread"),
                                waiters.first_thread, waiters.count == 1 ? "waits" : "wait", wait));
  }
  Warp& warp = *std::ranges::find_if(block.warps, [](const Warp& each) { return each.live != 0; });
  const Path& path = *std::ranges::min_element(
      warp.paths, {}, [](const Path& each) { return first_lane(each.lanes); });
  return finding_at({op_at(warp, path), warp, first_lane(path.lanes)}, FindingKind::Barrier,
                    "deadlock: " + join(parts, "; "));
}

}  // namespace ptxstep::ptx
