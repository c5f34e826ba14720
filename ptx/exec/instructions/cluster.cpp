#include "ptx/exec/async/transfer.hpp"
#include "ptx/exec/instructions/asynchronous_operands.hpp"
#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/instructions/memory_operands.hpp"
#include "ptx/exec/lower/decoder.hpp"
#include "ptx/exec/machine/common_handlers.hpp"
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
    // A rank beyond the cluster gives an address that faults if it is used.
    const auto bounded = std::min<std::uint32_t>(rank, first_paired_rank - 2);
    std::uint64_t address = in_paired_block(offset, bounded);
    if (warp.block->launch->kernel->paired_shared_bases.empty()) {
      address = rank == warp.block->cluster_rank ? offset : in_block_of_rank(offset, bounded);
    }
    warp.set_bits(op.slots[0], lane, width, origin_of_shared(op) + address);
  }
}

void run_rank_of_address(const Op& op, Warp& warp, LaneMask lanes) {
  for (const unsigned lane : Lanes(lanes)) {
    const auto address = static_cast<std::uint32_t>(
        warp.get_bits(op.slots[1], lane, width_of(op.modes.type)) - origin_of_shared(op));
    warp.set(op.slots[0], lane, rank_holding(*warp.block, address));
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

/// The answer to try_cancel, whose layout the ISA leaves open.
struct Cancellation {
  Dim3 first_block;
  std::uint32_t has_succeeded = 0;
};

/// Slots: the answer's address, and the mbarrier. `target` is 1 if every block gets the answer.
void run_try_cancel(const Op& op, Warp& warp, LaneMask lanes) {
  constexpr Access write{AccessKind::Store, Space::Shared, sizeof(Cancellation),
                         Asynchrony::Signalled};
  ClusterState& cluster = *warp.block->cluster;
  const auto everyone = static_cast<std::uint16_t>((1U << cluster.blocks.size()) - 1);
  for (const unsigned lane : Lanes(lanes)) {
    const Site site{op, warp, lane};
    Cancellation answer;
    if (!cluster.cancellable.is_empty()) {
      answer = {first_block_of(warp.block->launch->place, cluster.cancellable.begin++), 1};
    }
    for_each_recipient(op.target != 0 ? std::optional(everyone) : std::nullopt,
                       warp.get<std::uint64_t>(op.slots[0], lane),
                       warp.get<std::uint64_t>(op.slots[1], lane),
                       [&](std::uint64_t to, std::uint64_t mbarrier) {
                         write_unaligned(locate(site, write, to), answer);
                         signal_bytes(site, Space::Shared, mbarrier, write.size);
                       });
  }
}

void lower_try_cancel(Decoder& d) {
  d.take_one_of({Modifier::Async});
  take_signal(d);
  const bool multicasts = d.take(Modifier::MulticastClusterAll);
  const Space space = take_shared_or_generic(d);
  d.take_type({Type::B128});
  d.kernel().output().cancels_clusters = true;
  const Slot answer = next_whole_address(d, space);
  d.emit(run_try_cancel, {answer, next_whole_address(d, space)}).target = multicasts ? 1 : 0;
}

/// `modes.variant` picks one of the four words of an answer's two halves.
std::uint64_t word_of_answer(const Sources& in, const Modes& modes) {
  return (modes.variant < 2 ? in.a : in.b) >> (modes.variant % 2 * 32) & UINT32_MAX;
}

void lower_query_cancel(Decoder& d) {
  using enum Modifier;
  const std::size_t query =
      d.take_one_of({GetFirstCtaidX, GetFirstCtaidY, GetFirstCtaidZ, IsCanceled, GetFirstCtaid});
  const std::size_t count = d.take(V4) ? 4 : 1;
  const Type type = d.take_type({Type::Pred, Type::B32});
  d.take_type({Type::B128});
  const std::vector<Operand> results = next_elements(d, count);
  const std::vector<Operand> halves = next_elements(d, 2);
  const TypedSlot low{d.source(halves[0], Type::B64), Type::B64};
  const TypedSlot high{d.source(halves[1], Type::B64), Type::B64};
  for (std::size_t i = 0; i < count; ++i) {
    d.emit(word_of_answer, {{d.destination(results[i], type), type}, low, high},
           {.variant = static_cast<std::uint8_t>(count == 4 ? i : query)});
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

void lower_clusterlaunchcontrol(Decoder& d) {
  if (d.take_one_of({Modifier::TryCancel, Modifier::QueryCancel}) == 0) {
    lower_try_cancel(d);
  } else {
    lower_query_cancel(d);
  }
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
