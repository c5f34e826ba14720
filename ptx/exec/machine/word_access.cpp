// Highway compiles this file once for each target.

#include "ptx/exec/machine/word_access.hpp"

#include "ptx/exec/machine/recent_access.hpp"
#include "ptx/warp/vector_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ptx/exec/machine/word_access.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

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
constexpr std::uint32_t all_groups = (1U << group_count) - 1;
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
  return op.widths[0] == 8 ? have_moved_alike<std::uint64_t>(bases, *recent, shift)
                           : have_moved_alike<std::uint32_t>(bases, *recent, shift);
}

HWY_INLINE void classify_groups(RecentAccess& recent, LaneMask lanes) {
  const auto& distances = recent.spread.distances;
  const auto in_step = hn::ShiftLeft<2>(hn::Iota(words, 0));
  std::uint32_t uniform = 0;
  std::uint32_t consecutive = 0;
#pragma GCC unroll 8
  for (std::size_t i = 0; i < group_count; ++i) {
    const auto steps =
        hn::Sub(group_at(distances.data(), i), hn::Set(words, distances[i * group_size]));
    uniform |= hn::AllTrue(words, hn::Eq(steps, hn::Zero(words))) ? 1U << i : 0;
    consecutive |= hn::AllTrue(words, hn::Eq(steps, in_step)) ? 1U << i : 0;
  }
  recent.uniform_groups = static_cast<std::uint8_t>(uniform);
  recent.consecutive_groups = static_cast<std::uint8_t>(consecutive);
  recent.shape = Shape::Mixed;
  if (lanes == all_lanes && (uniform == all_groups || consecutive == all_groups)) {
    recent.shape = uniform == all_groups ? Shape::Uniform : Shape::Consecutive;
  }
}

/// Checks the access in full and caches it. Returns null if it needs the slow handlers.
HWY_INLINE const RecentAccess* look_up(const Op& op, Warp& warp, LaneMask lanes, AccessKind kind) {
  if (op.modes.count != 1) {
    return nullptr;
  }
  std::shared_ptr<RecentAccess>& entry = recent_access_of(op, warp);
  if (entry == nullptr) {
    entry = std::make_shared<RecentAccess>();
  }
  RecentAccess& recent = *entry;
  const Access access{kind, op.modes.space, word_size};
  recent.op = nullptr;
  if (!find_spread(op, warp, lanes, access, recent.spread)) {
    return nullptr;
  }
  classify_groups(recent, lanes);
  if (!recent.can_be_reused(warp)) {
    return &recent;
  }
  recent.op = &op;
  recent.shared = warp.block->shared.data();
  recent.lanes = lanes;
  recent.shift_count = 0;
  recent.is_observed = observer_of(warp) != nullptr;
  const std::byte* const addresses = warp.at(op.slots[0]);
  for (std::size_t i = 0; i < (op.widths[0] == 8 ? 2 : 1) * group_count; ++i) {
    store_group(group_at(addresses, i), recent.bases.data(), i);
  }
  if (recent.is_observed) {
    describe_access(recent.event, warp, lanes, access, word_size, recent.spread);
    recent.event_shift = 0;
  }
  return &recent;
}

/// Inactive lanes read the first active lane's word, and drop it.
HWY_NOINLINE void read_mixed(const RecentAccess& recent, const std::byte* first, LaneMask lanes,
                             std::byte* out) {
  const Spread& spread = recent.spread;
  // A gather's offsets must not be negative.
  const auto back = static_cast<std::int32_t>(spread.first_offset - spread.range.begin);
  const auto* const lowest = reinterpret_cast<const std::int32_t*>(first - back);
#pragma GCC unroll 8
  for (std::size_t i = 0; i < group_count; ++i) {
    const std::byte* const start = first + spread.distances[i * group_size];
    Words values = broadcast(start);
    if ((recent.consecutive_groups >> i & 1U) != 0) {
      values = group_at(start, 0);
    } else if ((recent.uniform_groups >> i & 1U) == 0) {
      values = hn::GatherOffset(words, lowest,
                                group_at(spread.distances.data(), i) + hn::Set(words, back));
    }
    const auto is_active = hn::TestBit(hn::Set(words, static_cast<std::int32_t>(lanes)),
                                       group_at(lane_bits<LaneMask>.data(), i));
    store_group(hn::IfThenElse(is_active, values, group_at(out, i)), out, i);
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
    if ((lanes & group) == group && (recent.consecutive_groups >> i & 1U) != 0) {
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
  } else if (recent.shape == Shape::Consecutive) {
    read_regular<Shape::Consecutive>(recent, first, values);
  } else if (recent.shape == Shape::Uniform) {
    read_regular<Shape::Uniform>(recent, first, values);
  } else {
    read_mixed(recent, first, lanes, values);
  }
}

// These two are not inlined, so that the usual path calls nothing and saves no registers.

template <AccessKind Kind>
HWY_NOINLINE void access_anew(const Op& op, Warp& warp, LaneMask lanes) {
  if (const RecentAccess* recent = look_up(op, warp, lanes, Kind)) {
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
    recent.tell_observer_at(shift, warp);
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
             recent->is_known_to_be_loaded(shift)) {
    move_words<Kind>(*recent, shift, op, warp, lanes);
  } else {
    repeat_access<Kind>(op, warp, lanes, *recent, shift);
  }
}

}  // namespace
}  // namespace ptxstep::ptx::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if HWY_ONCE
namespace ptxstep::ptx {

Handler word_load_handler() {
  return PTXSTEP_VECTORIZED_OR(access_words<AccessKind::Load>, load_words_slowly);
}

Handler word_store_handler() {
  return PTXSTEP_VECTORIZED_OR(access_words<AccessKind::Store>, store_words_slowly);
}

}  // namespace ptxstep::ptx
#endif
