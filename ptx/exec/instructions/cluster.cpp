#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/lower/decoder.hpp"
#include "ptx/exec/machine/observer.hpp"
#include "ptx/exec/machine/synchronization.hpp"
#include "ptx/exec/program/address_space.hpp"

namespace ptxstep::ptx {
namespace {

std::uint64_t origin_of_shared(const Op& op) {
  return op.modes.space == Space::Generic ? shared_window : 0;
}

/// Mapping to the block's own rank gives the plain address, so that the two compare equal.
void run_map_address(const Op& op, Warp& warp, LaneMask lanes) {
  const std::uint32_t width = width_of(op.modes.type);
  for (const unsigned lane : Lanes(lanes)) {
    const std::uint64_t offset = shared_offset_of(warp.get_bits(op.slots[1], lane, width));
    const auto rank = warp.get<std::uint32_t>(op.slots[2], lane);
    const bool is_own = rank == warp.block->cluster_rank;
    // A rank beyond the cluster gives an address that faults if it is used.
    const std::uint64_t address = is_own ? offset : in_block_of_rank(offset, std::min(rank, 126U));
    warp.set_bits(op.slots[0], lane, width, origin_of_shared(op) + address);
  }
}

void run_rank_of_address(const Op& op, Warp& warp, LaneMask lanes) {
  for (const unsigned lane : Lanes(lanes)) {
    const auto address = static_cast<std::uint32_t>(
        warp.get_bits(op.slots[1], lane, width_of(op.modes.type)) - origin_of_shared(op));
    const std::uint32_t other = address >> cluster_rank_shift;
    warp.set(op.slots[0], lane, other == 0 ? warp.block->cluster_rank : other - 1);
  }
}

void run_cluster_arrival(const Op& op, Warp& warp, LaneMask lanes) {
  if (const LaneMask again = lanes & warp.at_cluster_barrier; again != 0) {
    raise_fault({op, warp, first_lane(again)}, FindingKind::Barrier,
                "it arrives at the cluster's barrier twice in one phase");
  }
  for (const unsigned lane : Lanes(observer_of(warp) != nullptr ? lanes : 0)) {
    observer_of(warp)->arrive({op, warp, lane}, warp.block->cluster);
  }
  warp.at_cluster_barrier |= lanes;
  release_cluster_barrier(*warp.block->cluster);
}

void run_cluster_departure(const Op& op, Warp& warp, LaneMask lanes) {
  for (const unsigned lane : Lanes(observer_of(warp) != nullptr ? lanes : 0)) {
    observer_of(warp)->wait_for_phase({op, warp, lane}, warp.block->cluster);
  }
}

Modes take_shared_address_modes(Decoder& d) {
  const Space space = d.take(Modifier::SharedCluster) ? Space::Shared : Space::Generic;
  return {.type = d.take_type(space == Space::Shared ? TypeSet{Type::U32, Type::U64}
                                                     : TypeSet{Type::U64}),
          .space = space};
}

}  // namespace

void lower_mapa(Decoder& d) {
  const Modes modes = take_shared_address_modes(d);
  d.emit(run_map_address, {d.destination(modes.type), d.source(modes.type), d.source(Type::U32)},
         modes);
}

void lower_getctarank(Decoder& d) {
  const Modes modes = take_shared_address_modes(d);
  d.emit(run_rank_of_address, {d.destination(Type::U32), d.source(modes.type)}, modes);
}

void lower_cluster_barrier(Decoder& d) {
  d.kernel().output().uses_cluster_barrier = true;
  d.take(Modifier::Aligned);
  if (d.take_one_of({Modifier::Arrive, Modifier::Wait}) == 0) {
    d.take_any({Modifier::Release, Modifier::Relaxed});
    d.emit(run_cluster_arrival, {});
    return;
  }
  d.take(Modifier::Acquire);
  d.emit(Flow::ClusterWait);
  d.emit(run_cluster_departure, {});
}

}  // namespace ptxstep::ptx
