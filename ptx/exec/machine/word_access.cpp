#include "ptx/exec/machine/word_access.hpp"

#include "ptx/exec/machine/lanewise.hpp"
#include "ptx/exec/machine/window.hpp"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace ptxstep::ptx {

#if defined(__x86_64__)
// NOLINTBEGIN(portability-simd-intrinsics): other hosts use the slow handlers.
namespace {

constexpr std::size_t group_size = 8;
constexpr std::size_t group_count = warp_size / group_size;

/// Eight lanes.
struct LaneGroup {
  __m256i distances;  ///< From the first lane that is on; zero for lanes that are off.
  __m256i on;
};

struct WordSpread {
  std::byte* first = nullptr;
  std::array<LaneGroup, group_count> groups;
};

PTXSTEP_WIDE_VECTORS inline __m256i vector_at(const void* start, std::size_t index) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(start) + index);
}

/// The low halves of the distances of eight 64-bit addresses. Where one does not fit, `far` gets
/// bits.
PTXSTEP_WIDE_VECTORS inline __m256i narrow_distances(const std::byte* bases, std::size_t group,
                                                     std::uint64_t first, __m256i& far) {
  // The bias makes every distance that fits positive, so that its upper half is zero.
  const __m256i origin = _mm256_set1_epi64x(static_cast<std::int64_t>(first - (1ULL << 31)));
  const __m256 low = _mm256_castsi256_ps(_mm256_sub_epi64(vector_at(bases, 2 * group), origin));
  const __m256 high =
      _mm256_castsi256_ps(_mm256_sub_epi64(vector_at(bases, 2 * group + 1), origin));
  constexpr int in_order = 0xD8;
  far = _mm256_permute4x64_epi64(_mm256_castps_si256(_mm256_shuffle_ps(low, high, 0xDD)), in_order);
  return _mm256_xor_si256(
      _mm256_permute4x64_epi64(_mm256_castps_si256(_mm256_shuffle_ps(low, high, 0x88)), in_order),
      _mm256_set1_epi32(INT32_MIN));
}

/// True if every lane is valid and within the first one's page of a buffer, or its shared memory.
PTXSTEP_WIDE_VECTORS inline bool find_word_spread(const Op& op, Warp& warp, LaneMask lanes,
                                                  AccessKind kind, WordSpread& spread) {
  const bool is_long = op.widths[0] == 8;
  const Space space = op.modes.space;
  if (op.modes.count != 1 || warp.block->launch->observer != nullptr ||
      (!is_long && space != Space::Shared)) {
    return false;
  }
  const unsigned leader = first_lane(lanes);
  const std::uint64_t base = is_long ? warp.get<std::uint64_t>(op.slots[0], leader)
                                     : warp.get<std::uint32_t>(op.slots[0], leader);
  const std::uint64_t address = (base + op.offset) & address_mask(space);
  const Window window = window_at(warp, leader, space, address);
  const std::uint64_t offset = address - window.begin;
  if (!fits_within(offset, 4, window.size) || (address | offset) % 4 != 0 ||
      window.space == Space::Local || !window.allows(kind)) {
    return false;
  }
  const std::uint64_t begin = window.region != nullptr ? align_down(offset, page_size) : 0;
  const std::uint64_t end =
      window.region != nullptr ? std::min(window.size, begin + page_size) : window.size;
  const __m256i lowest_allowed = _mm256_set1_epi32(static_cast<std::int32_t>(begin - offset));
  const __m256i highest_allowed = _mm256_set1_epi32(static_cast<std::int32_t>(end - offset - 4));
  const std::byte* const bases = warp.at(op.slots[0]);
  __m256i wrong = _mm256_setzero_si256();
#pragma GCC unroll 4
  for (std::size_t i = 0; i < group_count; ++i) {
    const __m256i bits = vector_at(lane_bits<LaneMask>.data(), i);
    const __m256i on = _mm256_cmpeq_epi32(
        _mm256_and_si256(_mm256_set1_epi32(static_cast<int>(lanes)), bits), bits);
    __m256i far = _mm256_setzero_si256();
    const __m256i distances =
        is_long ? narrow_distances(bases, i, base, far)
                : _mm256_sub_epi32(vector_at(bases, i), _mm256_set1_epi32(static_cast<int>(base)));
    const __m256i outside = _mm256_or_si256(_mm256_cmpgt_epi32(lowest_allowed, distances),
                                            _mm256_cmpgt_epi32(distances, highest_allowed));
    const __m256i odd = _mm256_or_si256(far, _mm256_and_si256(distances, _mm256_set1_epi32(3)));
    wrong = _mm256_or_si256(wrong, _mm256_and_si256(on, _mm256_or_si256(outside, odd)));
    spread.groups[i] = {_mm256_and_si256(distances, on), on};
  }
  if (_mm256_testz_si256(wrong, wrong) == 0) {
    return false;
  }
  if (window.region != nullptr) {
    window.region->prepare(offset, kind != AccessKind::Load);
    warp.block->changed_global_memory |= kind == AccessKind::Store;
  }
  spread.first = window.host + offset;
  return true;
}

PTXSTEP_WIDE_VECTORS inline __m256i steps_within(const LaneGroup& group) {
  return _mm256_sub_epi32(group.distances,
                          _mm256_broadcastd_epi32(_mm256_castsi256_si128(group.distances)));
}

PTXSTEP_WIDE_VECTORS inline bool are_consecutive(__m256i steps) {
  const __m256i astray = _mm256_xor_si256(steps, _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
  return _mm256_testz_si256(astray, astray) != 0;
}

PTXSTEP_WIDE_VECTORS void load_words_widely(const Op& op, Warp& warp, LaneMask lanes) {
  WordSpread spread;
  if (!find_word_spread(op, warp, lanes, AccessKind::Load, spread)) {
    load_words_slowly(op, warp, lanes);
    return;
  }
  auto* const out = reinterpret_cast<__m256i*>(warp.at(op.slots[1]));
#pragma GCC unroll 4
  for (std::size_t i = 0; i < group_count; ++i) {
    const LaneGroup& group = spread.groups[i];
    const std::byte* const start = spread.first + _mm256_cvtsi256_si32(group.distances);
    const __m256i steps = steps_within(group);
    __m256i values;
    if (_mm256_testz_si256(steps, steps) != 0) {
      values = _mm256_set1_epi32(read_unaligned<int>(start));
    } else if (are_consecutive(steps)) {
      values = vector_at(start, 0);
    } else {
      values =
          _mm256_i32gather_epi32(reinterpret_cast<const int*>(spread.first), group.distances, 1);
    }
    _mm256_storeu_si256(out + i, _mm256_blendv_epi8(vector_at(out, i), values, group.on));
  }
}

PTXSTEP_WIDE_VECTORS void store_words_widely(const Op& op, Warp& warp, LaneMask lanes) {
  WordSpread spread;
  if (!find_word_spread(op, warp, lanes, AccessKind::Store, spread)) {
    store_words_slowly(op, warp, lanes);
    return;
  }
  for (std::size_t i = 0; i < group_count; ++i) {
    const LaneGroup& group = spread.groups[i];
    const LaneMask on = lanes >> (group_size * i) & 0xFFU;
    if (on == 0xFFU && are_consecutive(steps_within(group))) {
      _mm256_storeu_si256(
          reinterpret_cast<__m256i*>(spread.first + _mm256_cvtsi256_si32(group.distances)),
          vector_at(warp.at(op.slots[1]), i));
      continue;
    }
    const auto distances = std::bit_cast<std::array<std::int32_t, group_size>>(group.distances);
    for (const unsigned lane : Lanes(on)) {
      write_unaligned(spread.first + distances[lane],
                      warp.get<std::uint32_t>(op.slots[1], group_size * i + lane));
    }
  }
}

}  // namespace
// NOLINTEND(portability-simd-intrinsics)

Handler word_load_handler() { return has_wide_vectors() ? load_words_widely : load_words_slowly; }
Handler word_store_handler() {
  return has_wide_vectors() ? store_words_widely : store_words_slowly;
}
#else
Handler word_load_handler() { return load_words_slowly; }
Handler word_store_handler() { return store_words_slowly; }
#endif

}  // namespace ptxstep::ptx
