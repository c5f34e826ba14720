#pragma once

// Pairs of elements of each real type, loaded into AVX2 registers. For x86-64 only.

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include <immintrin.h>

#include "base/element_type.hpp"

#define PTXSTEP_AVX2 [[gnu::target("avx2,f16c,popcnt"), gnu::always_inline]] inline

// NOLINTBEGIN(portability-simd-intrinsics): the general loop serves other processors.
namespace ptxstep::avx2 {

using Doubles = double __attribute__((vector_size(32)));
using Floats = float __attribute__((vector_size(32)));
using Ints = std::int32_t __attribute__((vector_size(32)));
using UnsignedInts = std::uint32_t __attribute__((vector_size(32)));
using Longs = std::int64_t __attribute__((vector_size(32)));
using UnsignedLongs = std::uint64_t __attribute__((vector_size(32)));

/// A std::bit_cast that is compiled for AVX2, as any function that takes these vectors must be.
template <typename To, typename From>
PTXSTEP_AVX2 To as(From from) {
  return __builtin_bit_cast(To, from);
}

PTXSTEP_AVX2 Doubles all(double value) { return _mm256_set1_pd(value); }
PTXSTEP_AVX2 Doubles magnitude(Doubles values) {
  return as<Doubles>(as<Longs>(values) & std::numeric_limits<std::int64_t>::max());
}
/// The greater of each pair. A NaN among `values` is passed over.
PTXSTEP_AVX2 Doubles raised(Doubles maximum, Doubles values) {
  return _mm256_max_pd(values, maximum);
}
PTXSTEP_AVX2 double greatest(Doubles v) { return std::max({v[0], v[1], v[2], v[3]}); }
PTXSTEP_AVX2 double sum(Doubles v) { return (v[0] + v[1]) + (v[2] + v[3]); }
PTXSTEP_AVX2 void add_into(double* sums, Doubles terms) {
  _mm256_storeu_pd(sums, _mm256_loadu_pd(sums) + terms);
}

/// A bit for each lane in which a comparison held.
template <typename Truths>
PTXSTEP_AVX2 unsigned mask_of(Truths truths) {
  if constexpr (sizeof(truths[0]) == sizeof(double)) {
    return static_cast<unsigned>(_mm256_movemask_pd(as<Doubles>(truths)));
  } else {
    return static_cast<unsigned>(_mm256_movemask_ps(as<Floats>(truths)));
  }
}
PTXSTEP_AVX2 unsigned count(unsigned mask) { return static_cast<unsigned>(_mm_popcnt_u32(mask)); }
PTXSTEP_AVX2 unsigned nan_lanes(Doubles values) {
  return mask_of(_mm256_cmp_pd(values, values, _CMP_UNORD_Q));
}
/// Zeroes the lanes that are not in `mask`.
PTXSTEP_AVX2 Doubles only_lanes(Doubles values, unsigned mask) {
  const Longs bits{1, 2, 4, 8};
  return as<Doubles>(as<Longs>(values) & as<Longs>((bits & std::int64_t{mask}) == bits));
}

/// Rounds only once: each 32-bit half is placed exactly in a double's mantissa before the sum.
PTXSTEP_AVX2 Doubles to_doubles(UnsignedLongs values) {
  const auto high = as<Doubles>((values >> 32) | std::bit_cast<std::uint64_t>(0x1p84));
  const auto low = as<Doubles>((values & 0xFFFFFFFF) | std::bit_cast<std::uint64_t>(0x1p52));
  return (high - (0x1p84 + 0x1p52)) + low;
}

struct FourMagnitudes {
  Doubles a;
  Doubles b;
  Doubles difference;
};

PTXSTEP_AVX2 FourMagnitudes magnitudes_of(Doubles a, Doubles b) {
  return {magnitude(a), magnitude(b), magnitude(a - b)};
}

/// The bits of the greatest finite value, or 0 for an integer type.
constexpr std::int64_t greatest_finite(ElementType type) {
  switch (type) {
    using enum ElementType;
      // clang-format off
    case E4M3: return 0x7E;
    case E5M2: return 0x7B;
    case F16: return 0x7BFF;
    case BF16: return 0x7F7F;
    case F32: return 0x7F7FFFFF;
    case F64: return 0x7FEFFFFFFFFFFFFF;
    default: return 0;
      // clang-format on
  }
}

/// Elements of up to 32 bits. A float is `Stored` as a signed integer, so that its sign extends.
template <ElementType Type, typename Stored>
class EightPairs {
 public:
  static constexpr unsigned lanes = 8;
  static constexpr std::size_t size = sizeof(Stored);

  UnsignedInts ulp;        ///< 0 in the unusual lanes.
  unsigned differing = 0;  ///< The lanes whose bits differ.
  unsigned unusual = 0;    ///< The lanes with a NaN or an infinity on either side.

  PTXSTEP_AVX2 EightPairs(const std::byte* a, const std::byte* b) : a_(widened(a)), b_(widened(b)) {
    differing = mask_of(a_ == b_) ^ 0xFFU;
    if constexpr (is_float) {
      constexpr std::int32_t all_but_sign = std::numeric_limits<Stored>::max();
      const Ints size_a = a_ & all_but_sign;
      const Ints size_b = b_ & all_but_sign;
      const Ints is_unusual =
          higher(size_a, size_b) > static_cast<std::int32_t>(greatest_finite(Type));
      unusual = mask_of(is_unusual);
      ulp = distance(with_sign(size_a, a_), with_sign(size_b, b_)) & ~as<UnsignedInts>(is_unusual);
      a_ = float_bits(a_);
      b_ = float_bits(b_);
    } else {
      ulp = distance(a_, b_);
    }
  }

  /// Returns the magnitudes in the four lanes from `first`, which is 0 or 4.
  PTXSTEP_AVX2 FourMagnitudes magnitudes(unsigned first) const {
    return magnitudes_of(values(a_, first), values(b_, first));
  }

  PTXSTEP_AVX2 static UnsignedInts limit(std::uint64_t ulps) {
    return UnsignedInts{} + static_cast<std::uint32_t>(std::min<std::uint64_t>(ulps, UINT32_MAX));
  }
  PTXSTEP_AVX2 static UnsignedInts greater(UnsignedInts x, UnsignedInts y) {
    return as<UnsignedInts>(_mm256_max_epu32(as<__m256i>(x), as<__m256i>(y)));
  }
  PTXSTEP_AVX2 static unsigned at_most(UnsignedInts x, UnsignedInts y) { return mask_of(x <= y); }

 private:
  static constexpr bool is_float = greatest_finite(Type) != 0;

  /// A u32 is moved down by 2^31, into the range of the signed instructions.
  PTXSTEP_AVX2 static Ints widened(const std::byte* at) {
    constexpr bool is_signed = std::is_signed_v<Stored>;
    if constexpr (size == 4) {
      Ints whole;
      std::memcpy(&whole, at, sizeof(whole));
      return is_signed ? whole : whole ^ std::numeric_limits<std::int32_t>::min();
    } else if constexpr (size == 2) {
      const __m128i narrow = _mm_loadu_si128(reinterpret_cast<const __m128i_u*>(at));
      return as<Ints>(is_signed ? _mm256_cvtepi16_epi32(narrow) : _mm256_cvtepu16_epi32(narrow));
    } else {
      const __m128i narrow = _mm_loadu_si64(at);
      return as<Ints>(is_signed ? _mm256_cvtepi8_epi32(narrow) : _mm256_cvtepu8_epi32(narrow));
    }
  }

  PTXSTEP_AVX2 static Ints higher(Ints x, Ints y) {
    return as<Ints>(_mm256_max_epi32(as<__m256i>(x), as<__m256i>(y)));
  }
  PTXSTEP_AVX2 static Ints with_sign(Ints values, Ints signs) {
    return as<Ints>(_mm256_sign_epi32(as<__m256i>(values), as<__m256i>(signs)));
  }
  PTXSTEP_AVX2 static UnsignedInts distance(Ints x, Ints y) {
    return as<UnsignedInts>(higher(x, y)) -
           as<UnsignedInts>(_mm256_min_epi32(as<__m256i>(x), as<__m256i>(y)));
  }

  /// `halves` have their signs extended.
  PTXSTEP_AVX2 static Floats from_f16(Ints halves) {
    const auto whole = as<__m256i>(halves);
    return _mm256_cvtph_ps(
        _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1)));
  }

  /// Converts the elements to the bits of equal f32 values.
  PTXSTEP_AVX2 static Ints float_bits(Ints bits) {
    if constexpr (Type == ElementType::BF16) {
      return as<Ints>(as<UnsignedInts>(bits) << 16);
    } else if constexpr (Type == ElementType::F16) {
      return as<Ints>(from_f16(bits));
    } else if constexpr (Type == ElementType::E5M2) {
      return as<Ints>(from_f16(bits * 256));
    } else if constexpr (Type == ElementType::E4M3) {
      // With a zero bit before its exponent, an e4m3 reads as an f16 that is 256 times too small.
      const Floats finite = from_f16((bits * 128) & ~0x4000) * 256.0F;
      return as<Ints>(finite) | ((bits & 0x7F) == 0x7F);
    } else {
      return bits;
    }
  }

  PTXSTEP_AVX2 static Doubles values(Ints eight, unsigned first) {
    const auto whole = as<__m256i>(eight);
    const __m128i four =
        first == 0 ? _mm256_castsi256_si128(whole) : _mm256_extracti128_si256(whole, 1);
    if constexpr (is_float) {
      return _mm256_cvtps_pd(_mm_castsi128_ps(four));
    } else if constexpr (Type == ElementType::U32) {
      return _mm256_cvtepi32_pd(four) + 0x1p31;
    } else {
      return _mm256_cvtepi32_pd(four);
    }
  }

  Ints a_;
  Ints b_;
};

/// Elements of 64 bits, with the members of EightPairs.
template <ElementType Type>
class FourPairs {
 public:
  static constexpr unsigned lanes = 4;
  static constexpr std::size_t size = 8;

  UnsignedLongs ulp;
  unsigned differing = 0;
  unsigned unusual = 0;

  PTXSTEP_AVX2 FourPairs(const std::byte* a, const std::byte* b) {
    std::memcpy(&a_, a, sizeof(a_));
    std::memcpy(&b_, b, sizeof(b_));
    differing = mask_of(a_ == b_) ^ 0xFU;
    if constexpr (Type == ElementType::F64) {
      const UnsignedLongs size_a = a_ & INT64_MAX;
      const UnsignedLongs size_b = b_ & INT64_MAX;
      const auto is_unusual = as<UnsignedLongs>((as<Longs>(size_a) > greatest_finite(Type)) |
                                                (as<Longs>(size_b) > greatest_finite(Type)));
      unusual = mask_of(is_unusual);
      ulp = signed_distance(with_sign(size_a, a_), with_sign(size_b, b_)) & ~is_unusual;
    } else if constexpr (Type == ElementType::I64) {
      ulp = signed_distance(a_, b_);
    } else {
      ulp = negated_where(as<UnsignedLongs>(a_ < b_), a_ - b_);
    }
  }

  PTXSTEP_AVX2 FourMagnitudes magnitudes(unsigned /*first*/) const {
    if constexpr (Type == ElementType::F64) {
      return magnitudes_of(as<Doubles>(a_), as<Doubles>(b_));
    } else if constexpr (Type == ElementType::I64) {
      return {to_doubles(with_sign(a_, a_)), to_doubles(with_sign(b_, b_)), to_doubles(ulp)};
    } else {
      return {to_doubles(a_), to_doubles(b_), to_doubles(ulp)};
    }
  }

  PTXSTEP_AVX2 static UnsignedLongs limit(std::uint64_t ulps) { return UnsignedLongs{} + ulps; }
  PTXSTEP_AVX2 static UnsignedLongs greater(UnsignedLongs x, UnsignedLongs y) {
    return x > y ? x : y;
  }
  PTXSTEP_AVX2 static unsigned at_most(UnsignedLongs x, UnsignedLongs y) { return mask_of(x <= y); }

 private:
  PTXSTEP_AVX2 static UnsignedLongs negated_where(UnsignedLongs truths, UnsignedLongs values) {
    return (values ^ truths) - truths;
  }
  PTXSTEP_AVX2 static UnsignedLongs with_sign(UnsignedLongs values, UnsignedLongs signs) {
    return negated_where(as<UnsignedLongs>(as<Longs>(signs) < 0), values);
  }
  PTXSTEP_AVX2 static UnsignedLongs signed_distance(UnsignedLongs x, UnsignedLongs y) {
    return negated_where(as<UnsignedLongs>(as<Longs>(x) < as<Longs>(y)), x - y);
  }

  UnsignedLongs a_;
  UnsignedLongs b_;
};

}  // namespace ptxstep::avx2
// NOLINTEND(portability-simd-intrinsics)
