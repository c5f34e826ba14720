#include "ptx/exec/machine/synchronization.hpp"

#include <algorithm>

#include "ptx/exec/machine/lanewise.hpp"
#include "ptx/exec/machine/observer.hpp"

namespace ptxstep::ptx {
namespace {

const Op& op_at(const Warp& warp, const Path& path) {
  return warp.block->launch->kernel->ops[path.pc];
}

std::uint32_t barrier_operand(Warp& warp, const Path& path, std::size_t slot) {
  return warp.get<std::uint32_t>(op_at(warp, path).slots[slot], first_lane(path.lanes));
}

/// Returns the lanes of a waiting path that can go on: every live lane in their member mask waits
/// at the same kind of op with the same mask.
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

void complete_collective(const Op& op, Warp& warp, LaneMask lanes) {
  if (Observer* observer = observer_of(warp)) {
    observer->execute({&op, 1}, warp, lanes);
  } else {
    op.handler(op, warp, lanes);
  }
}

void release_if_complete(BlockState& block, std::uint32_t number) {
  Barrier& barrier = block.barriers[number];
  const std::uint32_t expected =
      barrier.expected_warps != 0 ? barrier.expected_warps : block.live_warps;
  if (barrier.arrived_warps == 0 || barrier.arrived_warps < expected) {
    return;
  }
  if (block.launch->observer != nullptr && number >= named_barrier_count) {
    block.launch->observer->end_phase(&barrier);
  } else if (block.launch->observer != nullptr) {
    block.launch->observer->release_barrier(block, number);
  }
  for (const unsigned index : Lanes(barrier.waiting_warps)) {
    for (Path& path : block.warps[index].paths) {
      if (path.state == Path::State::InBarrier) {
        pass_barrier(block.warps[index], path, barrier);
      }
    }
  }
  barrier = {};
  block.barriers_in_use &= ~(1U << number);
}

template <typename T>
void take_offers(const Op& op, Warp& warp, LaneMask lanes, T mask) {
  const LaneValues<T> values(warp.at(op.slots[1]));
  PTXSTEP_INDEPENDENT_LANES
  for (std::size_t lane = 0; lane < warp_size; ++lane) {
    const auto on = lane_selector<std::uint64_t>(lanes, lane);
    warp.offers[lane] = (values[lane] & mask & on) | (warp.offers[lane] & ~on);
  }
}

/// Records each lane's member mask and value. Returns the union of the masks.
LaneMask take_members_and_offers(const Op& op, Warp& warp, LaneMask lanes) {
  const LaneValues<LaneMask> masks(warp.at(op.slots[0]));
  LaneMask needed = 0;
  PTXSTEP_INDEPENDENT_LANES
  for (std::size_t lane = 0; lane < warp_size; ++lane) {
    const auto on = lane_selector<LaneMask>(lanes, lane);
    warp.members[lane] = (masks[lane] & on) | (warp.members[lane] & ~on);
    needed |= masks[lane] & on;
  }
  if (op.widths[1] == 0) {
    const LaneMask votes = warp.predicate(op.slots[1]);
    for (const unsigned lane : Lanes(lanes)) {
      warp.offers[lane] = votes >> lane & 1U;
    }
  } else if (op.widths[1] == 8) {
    take_offers<std::uint64_t>(op, warp, lanes, UINT64_MAX);
  } else {
    take_offers<std::uint32_t>(op, warp, lanes, UINT32_MAX >> (32 - 8 * op.widths[1]));
  }
  return needed;
}

PTXSTEP_WIDE_VECTORS LaneMask take_members_and_offers_widely(const Op& op, Warp& warp,
                                                             LaneMask lanes) {
  return take_members_and_offers(op, warp, lanes);
}

}  // namespace

bool try_collective(const Op& op, Warp& warp, LaneMask lanes) {
  static const auto take =
      has_wide_vectors() ? take_members_and_offers_widely : take_members_and_offers;
  if ((take(op, warp, lanes) & warp.live & ~lanes) != 0) {
    return false;
  }
  warp.participants = lanes;
  complete_collective(op, warp, lanes);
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
      complete_collective(op_at(warp, path), warp, lanes);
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
  if (first.state != Path::State::AtBarrier ||
      !std::all_of(warp.paths.begin() + 1, warp.paths.end(), is_with_first)) {
    return;
  }
  BlockState& block = *warp.block;
  const std::uint32_t number = barrier_operand(warp, first, 0);
  const std::uint32_t threads = barrier_operand(warp, first, 1);
  const bool is_named =
      op_at(warp, first).modes.variant_as<BarrierKind>() != BarrierKind::Warpgroup;
  if ((is_named && number >= named_barrier_count) || threads % warp_size != 0) {
    raise_fault({op_at(warp, first), warp, first_lane(first.lanes)}, FindingKind::Barrier,
                fmt::format("there is no barrier {} for {} threads: barriers are numbered 0 to 15 "
                            "and count whole warps",
                            number, threads));
  }
  if (Observer* observer = observer_of(warp); observer != nullptr && is_named) {
    observer->arrive_at_barrier(warp, number);
  }
  Barrier& barrier = block.barriers[number];
  ++barrier.arrived_warps;
  block.barriers_in_use |= 1U << number;
  barrier.expected_warps = threads / warp_size;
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
  release_if_complete(block, number);
}

void release_barriers(BlockState& block) {
  for (const unsigned number : Lanes(block.barriers_in_use)) {
    release_if_complete(block, number);
  }
}

void release_cluster_barrier(ClusterState& cluster) {
  LaneMask arrived = 0;
  for (const BlockState& block : cluster.blocks) {
    for (const Warp& warp : block.warps) {
      if ((warp.live & ~warp.at_cluster_barrier) != 0) {
        return;
      }
      arrived |= warp.at_cluster_barrier;
    }
  }
  if (Observer* observer = cluster.blocks.front().launch->observer; observer && arrived != 0) {
    observer->end_phase(&cluster);
  }
  for (BlockState& block : cluster.blocks) {
    for (Warp& warp : block.warps) {
      warp.at_cluster_barrier = 0;
      for (Path& path : warp.paths) {
        if (path.state == Path::State::InClusterBarrier) {
          path.state = Path::State::Ready;
          ++path.pc;
        }
      }
    }
  }
}

}  // namespace ptxstep::ptx
