#include "ptx/exec/machine/word_access.hpp"

#include "ptx/exec/machine/lanewise.hpp"
#include "ptx/exec/machine/observer.hpp"
#include "ptx/exec/machine/window.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace ptxstep::ptx {

#ifdef __x86_64__
// NOLINTBEGIN(portability-simd-intrinsics): other hosts use the slow handlers.
namespace {

constexpr std::size_t group_size = 8;
constexpr std::size_t group_count = warp_size / group_size;

/// A page of a buffer, or a block's shared memory.
struct Stretch {
  std::byte* host = nullptr;
  std::uint64_t address = 0;
  std::uint64_t size = 0;  ///< Zero if the access needs the slow handlers.
  MappedRegion* region = nullptr;
  Space space = Space::Global;
  const BlockState* owner = nullptr;
};

/// Eight lanes' offsets in a stretch. Inactive lanes have the first active lane's offset.
struct LaneGroup {
  __m256i offsets;
};

struct WordSpread {
  std::byte* host = nullptr;
  std::array<LaneGroup, group_count> groups;
};

inline Stretch page_around(MappedRegion& region, Space space, std::uint64_t address) {
  const std::uint64_t begin = align_down(address - region.address(), page_size);
  return {region.host() + begin, region.address() + begin,
          std::min(region.size() - begin, page_size), &region, space};
}

inline Stretch stretch_around(const Op& op, Warp& warp, unsigned lane, std::uint64_t address,
                              AccessKind kind) {
  // An instruction nearly always goes back to the buffer that it used last.
  auto& recent_regions = warp.block->tally->recent_regions;
  MappedRegion*& recent = recent_regions[op.origin % recent_regions.size()];
  if (op.modes.space == Space::Global && recent != nullptr &&
      address - recent->address() < recent->size()) {
    return page_around(*recent, Space::Global, address);
  }
  const Window window = window_at(warp, lane, op.modes.space, address);
  if (address - window.begin >= window.size || window.space == Space::Local ||
      !window.allows(kind)) {
    return {};
  }
  if (window.region == nullptr) {
    return {window.host, window.begin, window.size, nullptr, window.space, window.owner};
  }
  recent = address < heap_start ? window.region : recent;  // What malloc gave may be freed.
  return page_around(*window.region, window.space, address);
}

PTXSTEP_WIDE_VECTORS inline __m256i vector_at(const void* start, std::size_t index) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(start) + index);
}

PTXSTEP_WIDE_VECTORS inline __m256i broadcast_long(std::uint64_t value) {
  return _mm256_set1_epi64x(static_cast<std::int64_t>(value));
}

PTXSTEP_WIDE_VECTORS inline __m256i lanes_on(LaneMask lanes, std::size_t group) {
  const __m256i bits = vector_at(lane_bits<LaneMask>.data(), group);
  return _mm256_cmpeq_epi32(_mm256_and_si256(_mm256_set1_epi32(static_cast<int>(lanes)), bits),
                            bits);
}

/// Returns eight 64-bit addresses as offsets from `origin`, with all ones for any beyond 32 bits.
PTXSTEP_WIDE_VECTORS inline __m256i narrow_offsets(const std::byte* bases, std::size_t group,
                                                   std::uint64_t origin) {
  const __m256i origins = broadcast_long(origin);
  const __m256 a = _mm256_castsi256_ps(_mm256_sub_epi64(vector_at(bases, 2 * group), origins));
  const __m256 b = _mm256_castsi256_ps(_mm256_sub_epi64(vector_at(bases, 2 * group + 1), origins));
  const __m256i lower = _mm256_castps_si256(_mm256_shuffle_ps(a, b, 0x88));
  const __m256i upper = _mm256_castps_si256(_mm256_shuffle_ps(a, b, 0xDD));
  const __m256i fits = _mm256_cmpeq_epi32(upper, _mm256_setzero_si256());
  constexpr int in_order = 0xD8;
  return _mm256_permute4x64_epi64(
      _mm256_or_si256(lower, _mm256_xor_si256(fits, _mm256_set1_epi32(-1))), in_order);
}

/// The lowest of eight unsigned numbers.
PTXSTEP_WIDE_VECTORS inline std::uint32_t min_of(__m256i numbers) {
  __m128i lowest =
      _mm_min_epu32(_mm256_castsi256_si128(numbers), _mm256_extracti128_si256(numbers, 1));
  lowest = _mm_min_epu32(lowest, _mm_shuffle_epi32(lowest, 0x4E));
  lowest = _mm_min_epu32(lowest, _mm_shuffle_epi32(lowest, 0xB1));
  return static_cast<std::uint32_t>(_mm_cvtsi128_si32(lowest));
}

PTXSTEP_WIDE_VECTORS inline std::uint32_t greatest_of(__m256i numbers) {
  return ~min_of(_mm256_xor_si256(numbers, _mm256_set1_epi32(-1)));
}

PTXSTEP_WIDE_VECTORS inline void tell_of_words(const Op& op, Warp& warp, LaneMask lanes,
                                               AccessKind kind, const Stretch& stretch,
                                               std::uint64_t first_offset,
                                               const WordSpread& spread) {
  const __m256i first = _mm256_set1_epi32(static_cast<int>(first_offset));
  __m256i lowest = first;
  __m256i highest = first;
  __m256i in_step = _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
  __m256i astray = _mm256_setzero_si256();
  MemoryAccess event;
#pragma GCC unroll 4
  for (std::size_t i = 0; i < group_count; ++i) {
    const __m256i offsets = spread.groups[i].offsets;
    const __m256i steps = _mm256_sub_epi32(offsets, first);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(event.distances.data()) + i, steps);
    lowest = _mm256_min_epu32(lowest, offsets);
    highest = _mm256_max_epu32(highest, offsets);
    astray = _mm256_or_si256(astray, _mm256_xor_si256(steps, in_step));
    in_step = _mm256_add_epi32(in_step, _mm256_set1_epi32(4 * group_size));
  }
  // An observer counts from the start of the buffer, or of all the block's shared memory.
  std::uint64_t skipped = stretch.owner != nullptr ? warp.block->launch->shared_begin : 0;
  skipped = stretch.region != nullptr ? stretch.address - stretch.region->address() : skipped;
  event.step.lanes = lanes;
  event.access = {kind, stretch.space, 4};
  event.is_consecutive = lanes == all_lanes && _mm256_testz_si256(astray, astray) != 0;
  event.length = 4;
  event.buffer = stretch.region != nullptr ? stretch.region->address() : 0;
  event.first_offset = skipped + first_offset;
  event.range = {skipped + min_of(lowest), skipped + greatest_of(highest) + 4};
  event.contents = stretch.host - skipped;
  observer_of(warp)->access({op, warp, stretch.owner, event});
}

/// Returns whether every address is valid and in the first lane's stretch. If so, notifies any
/// observer.
template <bool IsObserved, bool IsLong, bool IsWhole>
PTXSTEP_WIDE_VECTORS inline bool find_word_spread(const Op& op, Warp& warp, LaneMask lanes,
                                                  AccessKind kind, WordSpread& spread) {
  using Base = std::conditional_t<IsLong, std::uint64_t, std::uint32_t>;
  const unsigned leader = IsWhole ? 0 : first_lane(lanes);
  const Base base = warp.get<Base>(op.slots[0], leader);
  const std::uint64_t address = (base + op.offset) & address_mask(op.modes.space);
  const Stretch stretch = stretch_around(op, warp, leader, address, kind);
  if (stretch.size < 4 || stretch.address % 4 != 0) {
    return false;
  }
  const std::uint64_t first_offset = address - stretch.address;
  const std::uint64_t origin = base - first_offset;
  const std::byte* const bases = warp.at(op.slots[0]);
  __m256i highest = _mm256_setzero_si256();
  __m256i bits = _mm256_setzero_si256();
#pragma GCC unroll 4
  for (std::size_t i = 0; i < group_count; ++i) {
    __m256i offsets =
        IsLong ? narrow_offsets(bases, i, origin)
               : _mm256_sub_epi32(vector_at(bases, i), _mm256_set1_epi32(static_cast<int>(origin)));
    if constexpr (!IsWhole) {
      offsets = _mm256_blendv_epi8(_mm256_set1_epi32(static_cast<int>(first_offset)), offsets,
                                   lanes_on(lanes, i));
    }
    highest = _mm256_max_epu32(highest, offsets);
    bits = _mm256_or_si256(bits, offsets);
    spread.groups[i] = {offsets};
  }
  const __m256i last = _mm256_set1_epi32(static_cast<int>(stretch.size - 4));
  const __m256i wrong = _mm256_or_si256(_mm256_xor_si256(_mm256_max_epu32(highest, last), last),
                                        _mm256_and_si256(bits, _mm256_set1_epi32(3)));
  if (_mm256_testz_si256(wrong, wrong) == 0) {
    return false;
  }
  if (stretch.region != nullptr) {
    stretch.region->prepare(stretch.address - stretch.region->address(), kind != AccessKind::Load);
  }
  if (stretch.region != nullptr && kind == AccessKind::Store) {
    warp.block->changed_global_memory = true;
  }
  spread.host = stretch.host;
  if constexpr (IsObserved) {
    tell_of_words(op, warp, lanes, kind, stretch, first_offset, spread);
  }
  return true;
}

PTXSTEP_WIDE_VECTORS inline __m256i steps_within(const LaneGroup& group) {
  return _mm256_sub_epi32(group.offsets,
                          _mm256_broadcastd_epi32(_mm256_castsi256_si128(group.offsets)));
}

PTXSTEP_WIDE_VECTORS inline bool are_consecutive(__m256i steps) {
  const __m256i astray = _mm256_xor_si256(steps, _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
  return _mm256_testz_si256(astray, astray) != 0;
}

PTXSTEP_WIDE_VECTORS inline void tell_of_regular_words(
    const Op& op, Warp& warp, const MappedRegion& region,
    const std::array<std::uint64_t, group_count>& offsets, std::uint64_t step) {
  const __m256i steps =
      step == 0 ? _mm256_setzero_si256() : _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
  MemoryAccess event;
  bool is_consecutive = step != 0;
#pragma GCC unroll 4
  for (std::size_t i = 0; i < group_count; ++i) {
    const auto distance = static_cast<int>(offsets[i] - offsets[0]);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(event.distances.data()) + i,
                        _mm256_add_epi32(_mm256_set1_epi32(distance), steps));
    is_consecutive &= std::cmp_equal(distance, 4 * group_size * i);
    event.range.cover(offsets[i], offsets[i] + (group_size - 1) * step + 4);
  }
  event.step.lanes = all_lanes;
  event.access = {AccessKind::Load, Space::Global, 4};
  event.is_consecutive = is_consecutive;
  event.length = 4;
  event.buffer = region.address();
  event.first_offset = offsets[0];
  event.contents = region.host();
  observer_of(warp)->access({op, warp, nullptr, event});
}

/// The fast path for a whole warp's global load in which every group of lanes reads one word, or
/// every group reads eight consecutive words, so only the groups' first addresses need checking.
/// Handles only a loaded page of the instruction's last buffer, and calls nothing but an observer.
template <bool IsObserved>
PTXSTEP_WIDE_VECTORS inline bool load_regular_words(const Op& op, Warp& warp) {
  const std::byte* const bases = warp.at(op.slots[0]);
  const LaneValues<std::uint64_t> base(bases);
  const std::uint64_t step = base[1] - base[0];
  const auto& recent_regions = warp.block->tally->recent_regions;
  MappedRegion* const region = recent_regions[op.origin % recent_regions.size()];
  if ((step != 0 && step != 4) || region == nullptr) {
    return false;
  }
  const std::uint64_t origin = region->address() - op.offset;
  const std::uint64_t first_offset = base[0] - origin;
  if (first_offset >= region->size() || !region->is_loaded(first_offset)) {
    return false;
  }
  const __m256i lower_steps = step == 0 ? _mm256_setzero_si256() : _mm256_setr_epi64x(0, 4, 8, 12);
  const __m256i upper_steps =
      step == 0 ? _mm256_setzero_si256() : _mm256_setr_epi64x(16, 20, 24, 28);
  __m256i astray = _mm256_setzero_si256();
  std::array<LaneGroup, group_count> firsts;
#pragma GCC unroll 4
  for (std::size_t i = 0; i < group_count; ++i) {
    const __m256i lower = vector_at(bases, 2 * i);
    const __m256i first = _mm256_permute4x64_epi64(lower, 0);
    astray = _mm256_or_si256(astray, _mm256_xor_si256(_mm256_add_epi64(first, lower_steps), lower));
    astray = _mm256_or_si256(astray, _mm256_xor_si256(_mm256_add_epi64(first, upper_steps),
                                                      vector_at(bases, 2 * i + 1)));
    firsts[i] = {first};
  }
  const __m256i starts =
      _mm256_blend_epi32(_mm256_blend_epi32(firsts[0].offsets, firsts[1].offsets, 0x0C),
                         _mm256_blend_epi32(firsts[2].offsets, firsts[3].offsets, 0xC0), 0xF0);
  const std::uint64_t page = align_down(first_offset, page_size);
  const std::uint64_t last_start =
      std::min(region->size() - page, page_size) - (group_size - 1) * step - 4;
  const __m256i in_page = _mm256_sub_epi64(starts, broadcast_long(origin + page));
  // One of these two is negative for a group that does not lie within the page.
  const __m256i signs =
      _mm256_or_si256(in_page, _mm256_sub_epi64(broadcast_long(last_start), in_page));
  const __m256i low_bits = _mm256_or_si256(in_page, broadcast_long(region->address()));
  astray = _mm256_or_si256(astray, _mm256_srli_epi64(signs, 63));
  astray = _mm256_or_si256(astray, _mm256_slli_epi64(low_bits, 62));
  if (_mm256_testz_si256(astray, astray) == 0) {
    return false;
  }
  const std::array offsets{first_offset, base[group_size] - origin, base[2 * group_size] - origin,
                           base[3 * group_size] - origin};
  if constexpr (IsObserved) {
    tell_of_regular_words(op, warp, *region, offsets, step);
  }
  const std::byte* const host = region->host();
  auto* const out = reinterpret_cast<__m256i*>(warp.at(op.slots[1]));
#pragma GCC unroll 4
  for (std::size_t i = 0; i < group_count; ++i) {
    const std::byte* const start = host + offsets[i];
    _mm256_storeu_si256(
        out + i, step == 0 ? _mm256_set1_epi32(read_unaligned<int>(start)) : vector_at(start, 0));
  }
  return true;
}

template <bool IsObserved, bool IsLong, bool IsWhole>
PTXSTEP_WIDE_VECTORS bool load_words(const Op& op, Warp& warp, LaneMask lanes) {
  WordSpread spread;
  if (!find_word_spread<IsObserved, IsLong, IsWhole>(op, warp, lanes, AccessKind::Load, spread)) {
    return false;
  }
  auto* const out = reinterpret_cast<__m256i*>(warp.at(op.slots[1]));
#pragma GCC unroll 4
  for (std::size_t i = 0; i < group_count; ++i) {
    const LaneGroup& group = spread.groups[i];
    const std::byte* const start = spread.host + _mm256_cvtsi256_si32(group.offsets);
    const __m256i steps = steps_within(group);
    __m256i values;
    if (_mm256_testz_si256(steps, steps) != 0) {
      values = _mm256_set1_epi32(read_unaligned<int>(start));
    } else if (are_consecutive(steps)) {
      values = vector_at(start, 0);
    } else {
      values = _mm256_i32gather_epi32(reinterpret_cast<const int*>(spread.host), group.offsets, 1);
    }
    if constexpr (!IsWhole) {
      values = _mm256_blendv_epi8(vector_at(out, i), values, lanes_on(lanes, i));
    }
    _mm256_storeu_si256(out + i, values);
  }
  return true;
}

template <bool IsObserved, bool IsLong>
PTXSTEP_WIDE_VECTORS bool store_words(const Op& op, Warp& warp, LaneMask lanes) {
  WordSpread spread;
  if (!find_word_spread<IsObserved, IsLong, false>(op, warp, lanes, AccessKind::Store, spread)) {
    return false;
  }
  for (std::size_t i = 0; i < group_count; ++i) {
    const LaneGroup& group = spread.groups[i];
    const LaneMask on = lanes >> (group_size * i) & 0xFFU;
    if (on == 0xFFU && are_consecutive(steps_within(group))) {
      _mm256_storeu_si256(
          reinterpret_cast<__m256i*>(spread.host + _mm256_cvtsi256_si32(group.offsets)),
          vector_at(warp.at(op.slots[1]), i));
      continue;
    }
    const auto offsets = std::bit_cast<std::array<std::int32_t, group_size>>(group.offsets);
    for (const unsigned lane : Lanes(on)) {
      write_unaligned(spread.host + offsets[lane],
                      warp.get<std::uint32_t>(op.slots[1], group_size * i + lane));
    }
  }
  return true;
}

inline bool is_for_wide_handlers(const Op& op) {
  return op.modes.count == 1 && (op.widths[0] == 8 || op.modes.space == Space::Shared);
}

template <bool IsObserved, bool IsLong>
PTXSTEP_WIDE_VECTORS inline bool load_any_lanes(const Op& op, Warp& warp, LaneMask lanes) {
  return lanes == all_lanes ? load_words<IsObserved, IsLong, true>(op, warp, lanes)
                            : load_words<IsObserved, IsLong, false>(op, warp, lanes);
}

template <bool IsObserved>
PTXSTEP_WIDE_VECTORS inline void load_by_any_address(const Op& op, Warp& warp, LaneMask lanes) {
  const bool is_done = is_for_wide_handlers(op) &&
                       (op.widths[0] == 8 ? load_any_lanes<IsObserved, true>(op, warp, lanes)
                                          : load_any_lanes<IsObserved, false>(op, warp, lanes));
  if (!is_done) {
    load_words_slowly(op, warp, lanes);
  }
}

template <bool IsObserved>
PTXSTEP_WIDE_VECTORS inline void store_by_any_address(const Op& op, Warp& warp, LaneMask lanes) {
  const bool is_done = is_for_wide_handlers(op) &&
                       (op.widths[0] == 8 ? store_words<IsObserved, true>(op, warp, lanes)
                                          : store_words<IsObserved, false>(op, warp, lanes));
  if (!is_done) {
    store_words_slowly(op, warp, lanes);
  }
}

/// Calls `Slower` out of line, so that the fast path pays nothing for it.
template <Handler Slower>
[[gnu::noinline]] PTXSTEP_WIDE_VECTORS void run_apart(const Op& op, Warp& warp, LaneMask lanes) {
  Slower(op, warp, lanes);
}

template <Handler Unobserved, Handler Observed>
PTXSTEP_WIDE_VECTORS void access_words_widely(const Op& op, Warp& warp, LaneMask lanes) {
  if (observer_of(warp) == nullptr) {
    Unobserved(op, warp, lanes);
  } else {
    run_apart<Observed>(op, warp, lanes);
  }
}

inline bool may_be_regular(const Op& op, LaneMask lanes) {
  return lanes == all_lanes && op.modes.space == Space::Global && is_for_wide_handlers(op);
}

PTXSTEP_WIDE_VECTORS inline void load_observed_words(const Op& op, Warp& warp, LaneMask lanes) {
  if (!may_be_regular(op, lanes) || !load_regular_words<true>(op, warp)) {
    run_apart<load_by_any_address<true>>(op, warp, lanes);
  }
}

PTXSTEP_WIDE_VECTORS void load_words_widely(const Op& op, Warp& warp, LaneMask lanes) {
  if (observer_of(warp) != nullptr) {
    run_apart<load_observed_words>(op, warp, lanes);
  } else if (!may_be_regular(op, lanes) || !load_regular_words<false>(op, warp)) {
    run_apart<load_by_any_address<false>>(op, warp, lanes);
  }
}

}  // namespace
// NOLINTEND(portability-simd-intrinsics)

Handler word_load_handler() { return has_wide_vectors() ? load_words_widely : load_words_slowly; }
Handler word_store_handler() {
  return has_wide_vectors()
             ? access_words_widely<store_by_any_address<false>, store_by_any_address<true>>
             : store_words_slowly;
}
#else
Handler word_load_handler() { return load_words_slowly; }
Handler word_store_handler() { return store_words_slowly; }
#endif

}  // namespace ptxstep::ptx
