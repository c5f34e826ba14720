// Highway compiles this file once for each target.

#include "ptx/exec/machine/word_access.hpp"

#include "ptx/exec/machine/recent_access.hpp"
#include "ptx/warp/vector_targets.hpp"

#ifndef PTXSTEP_WITHOUT_HIGHWAY
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ptx/exec/machine/word_access.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#endif

#if PTXSTEP_TARGET_HAS_VECTORS
HWY_BEFORE_NAMESPACE();
namespace ptxstep::ptx::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Shape = RecentAccess::Shape;

/// Arithmetic stores registers 32 bytes at a time, and a wider load would wait for those stores.
template <typename T>
using GroupOf = hn::CappedTag<T, 32 / sizeof(T)>;

using Words = hn::Vec<GroupOf<std::int32_t>>;
constexpr GroupOf<std::int32_t> words;
constexpr std::size_t group_size = hn::MaxLanes(words);
constexpr std::size_t group_count = warp_size / group_size;
constexpr LaneMask whole_group = (1U << group_size) - 1;
constexpr std::uint32_t word_size = sizeof(std::uint32_t);

template <typename T = std::int32_t>
HWY_INLINE hn::Vec<GroupOf<T>> group_at(const void* start, std::size_t group) {
  constexpr GroupOf<T> tag;
  return hn::LoadU(tag, static_cast<const T*>(start) + group * hn::MaxLanes(tag));
}

HWY_INLINE void store_group(Words values, std::byte* start, std::size_t group) {
  hn::StoreU(values, words, reinterpret_cast<std::int32_t*>(start) + group * group_size);
}

HWY_INLINE Words broadcast(const std::byte* word) {
  return hn::Set(words, read_unaligned<std::int32_t>(word));
}

/// Sets `shift` to how far lane 0 has moved. Returns whether all the lanes have moved that far.
template <typename Base>
HWY_INLINE bool have_moved_alike(const std::byte* bases, const RecentAccess& recent,
                                 std::uint64_t& shift) {
  constexpr GroupOf<Base> tag;
  const std::byte* const before = recent.bases.data();
  const Base moved = read_unaligned<Base>(bases) - read_unaligned<Base>(before);
  const auto distance = hn::Set(tag, moved);
  constexpr std::size_t count = warp_size / hn::MaxLanes(tag);
  auto astray = hn::Zero(tag);
#pragma GCC unroll 16
  for (std::size_t i = 0; i < count; ++i) {
    const auto expected = hn::Add(group_at<Base>(before, i), distance);
    astray = hn::Or(astray, hn::Xor(expected, group_at<Base>(bases, i)));
  }
  shift = static_cast<std::uint64_t>(std::int64_t{static_cast<std::make_signed_t<Base>>(moved)});
  return hn::AllTrue(tag, hn::Eq(astray, hn::Zero(tag)));
}

/// Whether the access is the recent one, moved by `shift`.
HWY_INLINE bool repeats(const RecentAccess* recent, const Op& op, Warp& warp, LaneMask lanes,
                        std::uint64_t& shift) {
  if (recent == nullptr || recent->op != &op || recent->lanes != lanes ||
      recent->shared != warp.block->shared.data()) [[unlikely]] {
    return false;
  }
  const std::byte* const bases = warp.at(op.slots[0]);
  if (op.widths[0] == 8) [[likely]] {
    return have_moved_alike<std::uint64_t>(bases, *recent, shift);
  }
  return have_moved_alike<std::uint32_t>(bases, *recent, shift);
}

HWY_INLINE bool is_zero(Words values) { return hn::AllTrue(words, values == hn::Zero(words)); }
HWY_INLINE Words consecutive_steps() { return hn::ShiftLeft<2>(hn::Iota(words, 0)); }

/// Each lane's distance from the first of its group.
HWY_INLINE Words steps_in(const Spread& spread, std::size_t group) {
  return group_at(spread.distances.data(), group) -
         hn::Set(words, spread.distances[group * group_size]);
}

HWY_INLINE hn::Mask<GroupOf<std::int32_t>> active_in(LaneMask lanes, std::size_t group) {
  return hn::TestBit(hn::Set(words, static_cast<std::int32_t>(lanes)),
                     group_at(lane_bits<LaneMask>.data(), group));
}

/// Returns a group's distances from `first`, and copies its addresses to `recent`. A distance that
/// does not fit in 32 bits is made odd, so that it fails as misaligned.
template <typename Base>
HWY_INLINE Words distances_in(const std::byte* bases, std::size_t group, Base first,
                              RecentAccess& recent) {
  constexpr std::size_t parts = sizeof(Base) / word_size;
  std::array<Words, parts> distances;
#pragma GCC unroll 2
  for (std::size_t part = 0; part < parts; ++part) {
    const auto addresses = group_at<Base>(bases, parts * group + part);
    store_group(hn::BitCast(words, addresses), recent.bases.data(), parts * group + part);
    distances[part] = hn::BitCast(words, addresses - hn::Set(GroupOf<Base>(), first));
  }
  if constexpr (parts == 1) {
    return distances[0];
  } else {
    const Words lower = hn::ConcatEven(words, distances[1], distances[0]);
    const Words upper = hn::ConcatOdd(words, distances[1], distances[0]);
    return lower | hn::IfThenZeroElse(upper == hn::BroadcastSignBit(lower), hn::Set(words, 1));
  }
}

/// Fills in where the lanes go. Returns false if one is misaligned or has no window.
template <typename Base>
HWY_INLINE bool measure(RecentAccess& recent, const Op& op, Warp& warp, LaneMask lanes,
                        AccessKind kind) {
  const std::byte* const bases = warp.at(op.slots[0]);
  const Base first = LaneValues<Base>(bases)[first_lane(lanes)];
  const std::uint64_t address = (first + op.offset) & address_mask(op.modes.space);
  if (address % word_size != 0 || !recent.find_window(op, warp, first_lane(lanes), address, kind)) {
    return false;
  }
  Spread& spread = recent.spread;
  Words lowest = hn::Zero(words);
  Words highest = lowest;
  Words bits = lowest;
#pragma GCC unroll 8
  for (std::size_t i = 0; i < group_count; ++i) {
    const Words distances =
        hn::IfThenElseZero(active_in(lanes, i), distances_in(bases, i, first, recent));
    hn::StoreU(distances, words, &spread.distances[i * group_size]);
    lowest = hn::Min(lowest, distances);
    highest = hn::Max(highest, distances);
    bits = bits | distances;
  }
  const std::int64_t back = hn::GetLane(hn::MinOfLanes(words, lowest));
  const std::int64_t ahead = hn::GetLane(hn::MaxOfLanes(words, highest));
  spread.first_offset = address - spread.window.begin;
  spread.range = {spread.first_offset + static_cast<std::uint64_t>(back),
                  spread.first_offset + static_cast<std::uint64_t>(ahead) + word_size};
  return is_zero(bits & hn::Set(words, word_size - 1));
}

HWY_INLINE Shape shape_of_whole_warp(const Spread& spread) {
  Words apart = hn::Zero(words);
  Words out_of_step = apart;
#pragma GCC unroll 8
  for (std::size_t i = 0; i < group_count; ++i) {
    apart = apart | steps_in(spread, i);
    out_of_step = out_of_step | (steps_in(spread, i) ^ consecutive_steps());
  }
  if (is_zero(out_of_step)) {
    return Shape::Consecutive;
  }
  return is_zero(apart) ? Shape::Uniform : Shape::Mixed;
}

/// Checks the access in full and caches it. Returns null if it needs the slow handlers.
HWY_INLINE RecentAccess* look_up(const Op& op, Warp& warp, LaneMask lanes, AccessKind kind) {
  const bool is_long = op.widths[0] == 8;
  if (op.modes.count != 1 || op.modes.space == Space::Local ||
      (!is_long && op.modes.space != Space::Shared)) {
    return nullptr;
  }
  std::shared_ptr<RecentAccess>& entry = recent_access_of(op, warp);
  if (entry == nullptr) {
    entry = std::make_shared<RecentAccess>();
  }
  RecentAccess& recent = *entry;
  recent.lanes = 0;
  const bool is_measured = is_long ? measure<std::uint64_t>(recent, op, warp, lanes, kind)
                                   : measure<std::uint32_t>(recent, op, warp, lanes, kind);
  if (!is_measured || !recent.prepare_pages(kind == AccessKind::Store)) {
    return nullptr;
  }
  Spread& spread = recent.spread;
  recent.lanes = lanes;
  recent.shape = lanes == all_lanes ? shape_of_whole_warp(spread) : Shape::Mixed;
  recent.shift_count = 0;
  if (recent.is_observed) {
    spread.is_consecutive = recent.shape == Shape::Consecutive;
    for (std::size_t lane = 0; lane < warp_size; lane += group_size) {
      spread.is_consecutive &= std::cmp_equal(spread.distances[lane], lane * word_size);
    }
    describe_access(recent.event, warp, lanes, {kind, op.modes.space, word_size}, word_size,
                    spread);
    recent.event_shift = 0;
  }
  return &recent;
}

/// Inactive lanes read the first active lane's word, and drop it.
HWY_NOINLINE void read_mixed(const Spread& spread, const std::byte* first, LaneMask lanes,
                             std::byte* out) {
  // A gather's offsets must not be negative.
  const auto back = static_cast<std::int32_t>(spread.first_offset - spread.range.begin);
  const auto* const lowest = reinterpret_cast<const std::int32_t*>(first - back);
#pragma GCC unroll 8
  for (std::size_t i = 0; i < group_count; ++i) {
    const std::byte* const start = first + spread.distances[i * group_size];
    const Words steps = steps_in(spread, i);
    Words values = broadcast(start);
    if (is_zero(steps ^ consecutive_steps())) {
      values = group_at(start, 0);
    } else if (!is_zero(steps)) {
      values = hn::GatherOffset(words, lowest,
                                group_at(spread.distances.data(), i) + hn::Set(words, back));
    }
    if (lanes != all_lanes) {
      values = hn::IfThenElse(active_in(lanes, i), values, group_at(out, i));
    }
    store_group(values, out, i);
  }
}

template <Shape Whole>
HWY_INLINE void read_regular(const RecentAccess& recent, const std::byte* first, std::byte* out) {
#pragma GCC unroll 8
  for (std::size_t i = 0; i < group_count; ++i) {
    const std::byte* const start = first + recent.spread.distances[i * group_size];
    store_group(Whole == Shape::Uniform ? broadcast(start) : group_at(start, 0), out, i);
  }
}

HWY_INLINE void write_words(const RecentAccess& recent, std::byte* first, LaneMask lanes,
                            const std::byte* values) {
  const auto& distances = recent.spread.distances;
#pragma GCC unroll 8
  for (std::size_t i = 0; i < group_count; ++i) {
    const LaneMask group = whole_group << (i * group_size);
    if ((lanes & group) == group && is_zero(steps_in(recent.spread, i) ^ consecutive_steps())) {
      store_group(group_at(values, i), first + distances[i * group_size], 0);
      continue;
    }
    for (const unsigned lane : Lanes(lanes & group)) {
      write_unaligned(first + distances[lane], LaneValues<std::uint32_t>(values)[lane]);
    }
  }
}

template <AccessKind Kind>
HWY_INLINE void move_words(const RecentAccess& recent, std::uint64_t shift, const Op& op,
                           Warp& warp, LaneMask lanes) {
  std::byte* const first = recent.spread.window.host + (recent.spread.first_offset + shift);
  std::byte* const values = warp.at(op.slots[1]);
  if constexpr (Kind == AccessKind::Store) {
    warp.block->changed_global_memory |= recent.spread.window.region != nullptr;
    write_words(recent, first, lanes, values);
  } else if (recent.shape == Shape::Consecutive) [[likely]] {
    read_regular<Shape::Consecutive>(recent, first, values);
  } else if (recent.shape == Shape::Uniform) [[likely]] {
    read_regular<Shape::Uniform>(recent, first, values);
  } else {
    read_mixed(recent.spread, first, lanes, values);
  }
}

// These two are not inlined, so that the usual path calls nothing and saves no registers.

template <AccessKind Kind>
HWY_NOINLINE void access_anew(const Op& op, Warp& warp, LaneMask lanes) {
  if (RecentAccess* recent = look_up(op, warp, lanes, Kind)) {
    if (recent->is_observed) {
      recent->tell_observer_at(0, op, warp);
    }
    move_words<Kind>(*recent, 0, op, warp, lanes);
  } else if (Kind == AccessKind::Load) {
    load_words_slowly(op, warp, lanes);
  } else {
    store_words_slowly(op, warp, lanes);
  }
}

template <AccessKind Kind>
HWY_NOINLINE void repeat_access(const Op& op, Warp& warp, LaneMask lanes, RecentAccess& recent,
                                std::uint64_t shift) {
  constexpr bool writes = Kind == AccessKind::Store;
  if ((writes || !recent.is_known_to_be_loaded(shift)) && !recent.is_valid_at(shift, writes)) {
    access_anew<Kind>(op, warp, lanes);
    return;
  }
  if (recent.is_observed) {
    recent.tell_observer_at(shift, op, warp);
  }
  move_words<Kind>(recent, shift, op, warp, lanes);
}

template <AccessKind Kind>
void access_words(const Op& op, Warp& warp, LaneMask lanes) {
  RecentAccess* const recent = recent_access_of(op, warp).get();
  std::uint64_t shift = 0;
  if (!repeats(recent, op, warp, lanes, shift)) [[unlikely]] {
    access_anew<Kind>(op, warp, lanes);
  } else if (Kind == AccessKind::Load && !recent->is_observed &&
             recent->is_known_to_be_loaded(shift)) [[likely]] {
    move_words<Kind>(*recent, shift, op, warp, lanes);
  } else {
    repeat_access<Kind>(op, warp, lanes, *recent, shift);
  }
}

}  // namespace
}  // namespace ptxstep::ptx::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if defined(PTXSTEP_WITHOUT_HIGHWAY) || HWY_ONCE
namespace ptxstep::ptx {

Handler word_load_handler() {
  return PTXSTEP_VECTORIZED_OR(access_words<AccessKind::Load>, load_words_slowly);
}

Handler word_store_handler() {
  return PTXSTEP_VECTORIZED_OR(access_words<AccessKind::Store>, store_words_slowly);
}

}  // namespace ptxstep::ptx
#endif
