#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/lower/decoder.hpp"
#include "ptx/exec/machine/common_handlers.hpp"
#include "ptx/exec/machine/lanewise.hpp"
#include "ptx/exec/math/floating.hpp"
#include "ptx/exec/math/reduction.hpp"
#include "ptx/warp/shuffle.hpp"

// A collective op's slots are its member mask, the value that each lane contributes, its
// destination, a predicate destination, and further sources. Its handler reads other lanes' values
// only from Warp::offers, because those lanes may be at another op.

namespace ptxstep::ptx {
namespace {

enum class VoteMode : std::uint8_t { All, Any, Uniform, Ballot };

LaneMask peers_of(const Warp& warp, unsigned lane) {
  return warp.members[lane] & warp.participants;
}

LaneMask lanes_offering(const Warp& warp, LaneMask lanes, std::uint64_t value) {
  LaneMask found = 0;
  for (const unsigned lane : Lanes(lanes)) {
    found |= warp.offers[lane] == value ? 1U << lane : 0;
  }
  return found;
}

/// The usual case, with no branches: every lane takes part.
template <ShuffleMode mode>
PTXSTEP_WIDE_VECTORS void shuffle_whole_warp(const Op& op, Warp& warp) {
  const LaneValues<std::uint32_t> distances(warp.at(op.slots[4]));
  const LaneValues<std::uint32_t> bounds(warp.at(op.slots[5]));
  std::array<std::uint32_t, warp_size> sources;
  LaneMask in_range = 0;
  for (unsigned lane = 0; lane < warp_size; ++lane) {
    const ShuffleSource source = shuffle_source(mode, lane, distances[lane], bounds[lane]);
    sources[lane] = source.lane;
    in_range |= lane_bits<LaneMask>[lane] & (0U - static_cast<LaneMask>(source.is_in_range));
  }
  std::byte* const out = warp.at(op.slots[2]);
  for (unsigned lane = 0; lane < warp_size; ++lane) {
    write_unaligned(out + lane * sizeof(std::uint32_t),
                    static_cast<std::uint32_t>(warp.offers[sources[lane]]));
  }
  warp.set_predicate(op.slots[3], all_lanes, in_range);
}

void run_shuffle(const Op& op, Warp& warp, LaneMask lanes) {
  if (lanes == all_lanes && has_wide_vectors()) {
    using enum ShuffleMode;
    constexpr std::array modes{shuffle_whole_warp<Up>, shuffle_whole_warp<Down>,
                               shuffle_whole_warp<Butterfly>, shuffle_whole_warp<Index>};
    modes.at(op.modes.variant)(op, warp);
    return;
  }
  LaneMask in_range = 0;
  for (const unsigned lane : Lanes(lanes)) {
    const auto source = shuffle_source(op.modes.variant_as<ShuffleMode>(), lane,
                                       warp.get<std::uint32_t>(op.slots[4], lane),
                                       warp.get<std::uint32_t>(op.slots[5], lane));
    const unsigned from = source.lane;
    const bool takes_part = ((warp.participants >> from) & 1U) != 0;
    warp.set_bits(op.slots[2], lane, 4, takes_part ? warp.offers[from] : 0);
    in_range |= source.is_in_range ? 1U << lane : 0;
  }
  warp.set_predicate(op.slots[3], lanes, in_range);
}

void run_vote(const Op& op, Warp& warp, LaneMask lanes) {
  const LaneMask ayes = lanes_offering(warp, warp.participants, 1);
  for (const unsigned lane : Lanes(lanes)) {
    const LaneMask peers = peers_of(warp, lane);
    const bool all = (ayes & peers) == peers;
    const bool any = (ayes & peers) != 0;
    if (op.modes.variant_as<VoteMode>() == VoteMode::Ballot) {
      warp.set(op.slots[2], lane, ayes & peers);
    } else {
      const bool verdict = std::array{all, any, all || !any}.at(op.modes.variant);
      warp.set_predicate(op.slots[2], 1U << lane, verdict ? all_lanes : 0);
    }
  }
}

void run_match_any(const Op& op, Warp& warp, LaneMask lanes) {
  for (const unsigned lane : Lanes(lanes)) {
    warp.set(op.slots[2], lane, lanes_offering(warp, peers_of(warp, lane), warp.offers[lane]));
  }
}

void run_match_all(const Op& op, Warp& warp, LaneMask lanes) {
  for (const unsigned lane : Lanes(lanes)) {
    const LaneMask peers = peers_of(warp, lane);
    const bool all = lanes_offering(warp, peers, warp.offers[lane]) == peers;
    warp.set(op.slots[2], lane, all ? peers : 0);
    warp.set_predicate(op.slots[3], 1U << lane, all ? all_lanes : 0);
  }
}

void run_redux(const Op& op, Warp& warp, LaneMask lanes) {
  for (const unsigned lane : Lanes(lanes)) {
    std::uint64_t total = warp.offers[lane];
    if (is_float(op.modes.type)) {
      total = op.scalar({total, total}, op.modes);  // A lane on its own still gets .abs.
    }
    for (const unsigned peer : Lanes(peers_of(warp, lane) & ~(1U << lane))) {
      total = op.scalar({total, warp.offers[peer]}, op.modes);
    }
    warp.set_bits(op.slots[2], lane, 4, total);
  }
}

void run_elect(const Op& op, Warp& warp, LaneMask lanes) {
  for (const unsigned lane : Lanes(lanes)) {
    const unsigned leader = first_lane(peers_of(warp, lane));
    warp.set(op.slots[2], lane, leader);
    warp.set_predicate(op.slots[3], 1U << lane, lane == leader ? all_lanes : 0);
  }
}

void run_active_mask(const Op& op, Warp& warp, LaneMask lanes) {
  for (const unsigned lane : Lanes(lanes)) {
    warp.set(op.slots[0], lane, lanes);
  }
}

/// The legacy forms without .sync act on whichever lanes are active.
Slot next_member_mask(Decoder& d, bool is_synchronizing) {
  return is_synchronizing ? d.source(Type::B32) : d.compute(run_active_mask, Type::B32, {});
}

std::array<Slot, 2> next_value_and_predicate(Decoder& d) {
  const auto [value, predicate] = d.next_pair();
  return {d.destination(value, Type::B32), d.destination(predicate, Type::Pred)};
}

/// `modes.type` is the type of the value that each lane contributes.
Op& emit_collective(Decoder& d, Handler handler, std::initializer_list<Slot> slots,
                    const Modes& modes) {
  Op& op = d.emit(handler, slots, modes);
  op.flow = Flow::Collective;
  op.widths[1] = lane_width(modes.type);
  return op;
}

}  // namespace

void lower_shfl(Decoder& d) {
  const bool is_synchronizing = d.take(Modifier::Sync);
  Modes modes{.type = d.take_type({Type::B32})};
  modes.set_variant(d.take_one_of({Modifier::Up, Modifier::Down, Modifier::Bfly, Modifier::Idx}));
  const auto [value, in_range] = next_value_and_predicate(d);
  const auto [a, b, c] = std::array{d.source(Type::B32), d.source(Type::B32), d.source(Type::B32)};
  emit_collective(d, run_shuffle, {next_member_mask(d, is_synchronizing), a, value, in_range, b, c},
                  modes);
}

void lower_vote(Decoder& d) {
  const bool is_synchronizing = d.take(Modifier::Sync);
  Modes modes{.type = Type::Pred};
  modes.set_variant(d.take_one_of({Modifier::All, Modifier::Any, Modifier::Uni, Modifier::Ballot}));
  const Type type = modes.variant_as<VoteMode>() == VoteMode::Ballot ? Type::B32 : Type::Pred;
  const Slot destination = d.destination(d.take_type({type}));
  const Slot vote = d.source(Type::Pred);
  emit_collective(d, run_vote, {next_member_mask(d, is_synchronizing), vote, destination}, modes);
}

void lower_match(Decoder& d) {
  d.take_one_of({Modifier::Sync});
  const Handler handler =
      d.take_one_of({Modifier::Any, Modifier::All}) == 0 ? run_match_any : run_match_all;
  const Type type = d.take_type({Type::B32, Type::B64});
  const auto [mask, all] = next_value_and_predicate(d);
  const Slot value = d.source(type);
  emit_collective(d, handler, {d.source(Type::B32), value, mask, all}, {.type = type});
}

void lower_redux(Decoder& d) {
  d.take_one_of({Modifier::Sync});
  using enum Modifier;
  Modes modes{.type = d.take_type({Type::U32, Type::S32, Type::B32, Type::F32})};
  Scalar combine = math::reduce;
  if (is_float(modes.type)) {
    combine = d.take_one_of({Min, Max}) == 0 ? math::float_minimum : math::float_maximum;
    modes.keep_nan = d.take(KeepNan);
    modes.set_variant(d.take(Abs) ? math::ExtremumOf::Magnitudes : math::ExtremumOf::Values);
  } else {
    modes.set_variant(d.take_one_of({Add, Min, Max, And, Or, Xor}));
  }
  const Slot destination = d.destination(modes.type);
  const Slot value = d.source(modes.type);
  emit_collective(d, run_redux, {d.source(Type::B32), value, destination}, modes).scalar = combine;
}

void lower_elect(Decoder& d) {
  d.take_one_of({Modifier::Sync});
  const auto [leader, is_leader] = next_value_and_predicate(d);
  emit_collective(d, run_elect, {d.source(Type::B32), true_slot, leader, is_leader},
                  {.type = Type::Pred});
}

void lower_activemask(Decoder& d) {
  d.emit(run_active_mask, {d.destination(d.take_type({Type::B32}))});
}

}  // namespace ptxstep::ptx
