// The inner loop of a comparison, for consecutive real elements. The figures are exactly those of
// the general loop, except that the terms along a row are added in another order. Highway compiles
// this file once for each target.

#include <algorithm>
#include <bit>
#include <cmath>

#include "ptx/warp/vector_targets.hpp"
#include "replay/views/tally.hpp"

#ifndef PTXSTEP_WITHOUT_HIGHWAY
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "replay/views/tally_lanes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#endif

#if PTXSTEP_TARGET_HAS_VECTORS
HWY_BEFORE_NAMESPACE();
namespace ptxstep::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<double> doubles;
constexpr unsigned double_lanes = hn::MaxLanes(doubles);
using Doubles = hn::Vec<hn::ScalableTag<double>>;

/// A set of lanes is a number with a bit for each, so that lanes of any width can be combined.
template <typename Tag>
HWY_INLINE unsigned lanes_in(Tag tag, hn::Mask<Tag> mask) {
  std::array<std::uint8_t, 8> bits{};
  hn::StoreMaskBits(tag, mask, bits.data());
  return bits[0] | unsigned{bits[1]} << 8;
}

HWY_INLINE Doubles only_lanes(Doubles values, unsigned lanes) {
  const std::array<std::uint8_t, 8> bits{static_cast<std::uint8_t>(lanes)};
  return hn::IfThenElseZero(hn::LoadMaskBits(doubles, bits.data()), values);
}

HWY_INLINE unsigned nan_lanes(Doubles values) { return lanes_in(doubles, hn::IsNaN(values)); }
HWY_INLINE unsigned count(unsigned lanes) { return static_cast<unsigned>(std::popcount(lanes)); }
/// In this order of arguments, a quiet NaN among `values` is passed over on x86 and on Arm.
HWY_INLINE void raise(Doubles& maximum, Doubles values) { maximum = hn::Max(values, maximum); }
HWY_INLINE double greatest(Doubles v) { return hn::GetLane(hn::MaxOfLanes(doubles, v)); }
HWY_INLINE double sum(Doubles v) { return hn::GetLane(hn::SumOfLanes(doubles, v)); }
HWY_INLINE void add_into(double* sums, Doubles terms) {
  hn::StoreU(hn::LoadU(doubles, sums) + terms, doubles, sums);
}

struct LaneMagnitudes {
  Doubles a;
  Doubles b;
  Doubles difference;
};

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

/// A vector of pairs, in lanes of 32 or 64 bits. A float is `Stored` as a signed integer, so that
/// its sign extends.
template <ElementType Type, typename Stored>
class Batch {
 public:
  using Int = std::conditional_t<sizeof(Stored) == 8, std::int64_t, std::int32_t>;
  using Unsigned = std::make_unsigned_t<Int>;
  using Ints = hn::Vec<hn::ScalableTag<Int>>;
  static constexpr hn::ScalableTag<Int> ints{};
  static constexpr hn::ScalableTag<Unsigned> unsigneds{};
  static constexpr unsigned lanes = hn::MaxLanes(ints);

  hn::Vec<hn::ScalableTag<Unsigned>> ulp;  ///< 0 in the unusual lanes.
  unsigned differing = 0;                  ///< The lanes whose bits differ.
  unsigned unusual = 0;                    ///< The lanes with a NaN or an infinity on either side.

  HWY_INLINE Batch(const std::byte* a, const std::byte* b) : a_(widened(a)), b_(widened(b)) {
    differing = lanes_in(ints, a_ == b_) ^ ((1U << lanes) - 1);
    if constexpr (is_float) {
      const Ints size_a = a_ & hn::Set(ints, std::numeric_limits<Stored>::max());
      const Ints size_b = b_ & hn::Set(ints, std::numeric_limits<Stored>::max());
      const auto is_unusual = hn::Max(size_a, size_b) > hn::Set(ints, greatest_finite(Type));
      unusual = lanes_in(ints, is_unusual);
      // The distance between the two is the sum of their sizes if their signs differ.
      const Ints is_across_zero = hn::BroadcastSignBit(a_ ^ b_);
      const Ints steps = (is_across_zero & (size_a + size_b)) |
                         hn::AndNot(is_across_zero, hn::Abs(size_a - size_b));
      ulp = hn::BitCast(unsigneds, hn::IfThenZeroElse(is_unusual, steps));
      a_ = float_bits(a_);
      b_ = float_bits(b_);
    } else if constexpr (std::is_same_v<Stored, Unsigned>) {
      ulp = distance(hn::BitCast(unsigneds, a_), hn::BitCast(unsigneds, b_));
    } else {
      ulp = hn::BitCast(unsigneds, distance(a_, b_));
    }
  }

  /// Returns the magnitudes in as many lanes from `first` as a vector of doubles holds.
  HWY_INLINE LaneMagnitudes magnitudes(unsigned first) const {
    if constexpr (Type == ElementType::I64 || Type == ElementType::U64) {
      // A double cannot hold these, so their difference is taken before they are rounded.
      return {long_magnitude(a_), long_magnitude(b_), hn::ConvertTo(doubles, ulp)};
    } else {
      const Doubles a = values(a_, first);
      const Doubles b = values(b_, first);
      return {hn::Abs(a), hn::Abs(b), hn::Abs(a - b)};
    }
  }

 private:
  static constexpr bool is_float = greatest_finite(Type) != 0;
  static constexpr hn::ScalableTag<float> floats{};

  HWY_INLINE static Ints widened(const std::byte* at) {
    const auto stored =
        hn::LoadU(hn::Rebind<Stored, decltype(ints)>(), reinterpret_cast<const Stored*>(at));
    if constexpr (sizeof(Stored) == sizeof(Int)) {
      return hn::BitCast(ints, stored);
    } else {
      return hn::PromoteTo(ints, stored);
    }
  }

  template <typename Vector>
  HWY_INLINE static Vector distance(Vector x, Vector y) {
    return hn::Max(x, y) - hn::Min(x, y);
  }

  HWY_INLINE static Doubles long_magnitude(Ints bits) {
    return hn::ConvertTo(doubles,
                         hn::BitCast(unsigneds, std::is_signed_v<Stored> ? hn::Abs(bits) : bits));
  }

  /// `halves` have their signs extended.
  HWY_INLINE static auto from_f16(Ints halves) {
    const auto narrow = hn::DemoteTo(hn::Rebind<std::int16_t, decltype(ints)>(), halves);
    return hn::PromoteTo(floats, hn::BitCast(hn::Rebind<hwy::float16_t, decltype(ints)>(), narrow));
  }

  /// Converts elements that are narrower than f32 to the bits of equal f32 values.
  HWY_INLINE static Ints float_bits(Ints bits) {
    if constexpr (Type == ElementType::BF16) {
      return hn::ShiftLeft<16>(bits);
    } else if constexpr (Type == ElementType::F16) {
      return hn::BitCast(ints, from_f16(bits));
    } else if constexpr (Type == ElementType::E5M2) {
      return hn::BitCast(ints, from_f16(hn::ShiftLeft<8>(bits)));
    } else if constexpr (Type == ElementType::E4M3) {
      // With a zero bit before its exponent, an e4m3 reads as an f16 that is 256 times too small.
      const auto small = from_f16(hn::ShiftLeft<7>(bits) & hn::Set(ints, ~0x4000));
      const Ints nan = hn::Set(ints, 0x7F);
      return hn::BitCast(ints, small * hn::Set(floats, 256)) |
             hn::VecFromMask(ints, (bits & nan) == nan);
    } else {
      return bits;
    }
  }

  template <typename Vector>
  HWY_INLINE static Doubles promoted(Vector whole, unsigned first) {
    constexpr hn::Half<hn::DFromV<Vector>> half;
    return hn::PromoteTo(doubles,
                         first == 0 ? hn::LowerHalf(half, whole) : hn::UpperHalf(half, whole));
  }

  HWY_INLINE static Doubles values(Ints bits, unsigned first) {
    if constexpr (Type == ElementType::F64) {
      return hn::BitCast(doubles, bits);
    } else if constexpr (is_float) {
      return promoted(hn::BitCast(floats, bits), first);
    } else if constexpr (Type == ElementType::U32) {
      // Only signed integers can be promoted, so these are moved down by 2^31 and back.
      return promoted(bits ^ hn::SignBit(ints), first) + hn::Set(doubles, 0x1p31);
    } else {
      return promoted(bits, first);
    }
  }

  Ints a_;
  Ints b_;
};

/// Accumulates the errors and norms in each lane.
class LaneFigures {
 public:
  HWY_INLINE LaneFigures(const ElementPairs& pairs, const Tolerance& tolerance)
      : atol_(hn::Set(doubles, tolerance.atol.value_or(0))),
        rtol_(hn::Set(doubles, tolerance.rtol.value_or(0))),
        absolute_(hn::Zero(doubles)),
        relative_(absolute_),
        norms_{absolute_, absolute_, absolute_},
        row_sums_(pairs.row_sums),
        row_(pairs.run.row),
        goes_down_(pairs.run.row_step != 0) {}

  /// The lanes that are within atol and rtol.
  HWY_INLINE unsigned near(const LaneMagnitudes& sizes) const {
    return lanes_in(doubles, sizes.difference <= atol_ + rtol_ * sizes.a);
  }

  HWY_INLINE void add_errors(Doubles difference, Doubles a) {
    raise(absolute_, difference);
    raise(relative_, difference / a);
  }

  /// `position` is that of the first lane in the run.
  HWY_INLINE void add_to_norms(const LaneMagnitudes& sizes, std::uint64_t position) {
    if (row_sums_ == nullptr) {
      raise(norms_.a, sizes.a);
      raise(norms_.b, sizes.b);
      raise(norms_.difference, sizes.difference);
    } else if (goes_down_) {
      add_into(&row_sums_->a[row_ + position], sizes.a);
      add_into(&row_sums_->b[row_ + position], sizes.b);
      add_into(&row_sums_->difference[row_ + position], sizes.difference);
    } else {
      norms_ = {norms_.a + sizes.a, norms_.b + sizes.b, norms_.difference + sizes.difference};
    }
  }

  /// For lanes that may hold NaNs or infinities. Returns those within the tolerance, ULPs aside.
  HWY_INLINE unsigned add_unusual(LaneMagnitudes sizes, unsigned differing, std::uint64_t position,
                                  Comparison& figures) {
    const Doubles infinity = hn::Set(doubles, HUGE_VAL);
    const unsigned nan_a = nan_lanes(sizes.a);
    const unsigned nan_b = nan_lanes(sizes.b);
    figures.nans_a += count(nan_a);
    figures.nans_b += count(nan_b);
    figures.infinities_a += count(lanes_in(doubles, sizes.a == infinity));
    figures.infinities_b += count(lanes_in(doubles, sizes.b == infinity));
    const unsigned finite = lanes_in(doubles, hn::And(sizes.a < infinity, sizes.b < infinity));
    const unsigned matching = (nan_a & nan_b) | (~differing & ((1U << double_lanes) - 1));
    sizes.difference = only_lanes(sizes.difference, ~matching);
    difference_has_nan_ = difference_has_nan_ || nan_lanes(sizes.difference) != 0;
    add_errors(only_lanes(sizes.difference, finite), sizes.a);
    add_to_norms(sizes, position);
    return matching | (near(sizes) & finite);
  }

  HWY_INLINE void finish(Comparison& figures) const {
    figures.max_absolute = greatest(absolute_);
    figures.max_relative = greatest(relative_);
    if (row_sums_ == nullptr) {
      figures.norm_a = figures.nans_a != 0 ? std::nan("") : greatest(norms_.a);
      figures.norm_b = figures.nans_b != 0 ? std::nan("") : greatest(norms_.b);
      figures.norm_difference = difference_has_nan_ ? std::nan("") : greatest(norms_.difference);
    } else if (!goes_down_) {
      row_sums_->add(row_, {sum(norms_.a), sum(norms_.b), sum(norms_.difference)});
    }
  }

 private:
  Doubles atol_;
  Doubles rtol_;
  Doubles absolute_;
  Doubles relative_;
  LaneMagnitudes norms_;  ///< A vector's maxima, or the sums along a row.
  RowSums* row_sums_;
  std::uint64_t row_;
  bool goes_down_;
  bool difference_has_nan_ = false;
};

template <ElementType Type, typename Stored>
std::uint64_t tally_batches(Tally& total, const ElementPairs& pairs, const Tolerance& tolerance) {
  using Pairs = Batch<Type, Stored>;
  using Unsigned = typename Pairs::Unsigned;
  constexpr auto ulps = Pairs::unsigneds;
  const std::uint64_t end = align_down(pairs.run.count, Pairs::lanes);
  const bool is_exact = tolerance.is_exact();
  const auto allowed_ulp =
      hn::Set(ulps, static_cast<Unsigned>(std::min<std::uint64_t>(
                        tolerance.ulp.value_or(0), std::numeric_limits<Unsigned>::max())));
  auto max_ulp = hn::Zero(ulps);
  LaneFigures lanes(pairs, tolerance);
  Tally tally;
  std::uint64_t differing = 0;
  std::uint64_t failing = 0;
  for (std::uint64_t i = 0; i < end; i += Pairs::lanes) {
    const Pairs batch(pairs.a + i * sizeof(Stored), pairs.b + i * sizeof(Stored));
    unsigned allowed = is_exact ? 0 : ~(lanes_in(ulps, batch.ulp > allowed_ulp) | batch.unusual);
#pragma GCC unroll 2
    for (unsigned first = 0; first < Pairs::lanes; first += double_lanes) {
      const LaneMagnitudes sizes = batch.magnitudes(first);
      if (batch.unusual != 0) [[unlikely]] {
        allowed |= lanes.add_unusual(sizes, batch.differing >> first, i + first, tally.figures)
                   << first;
      } else {
        allowed |= is_exact ? 0 : lanes.near(sizes) << first;
        lanes.add_errors(sizes.difference, sizes.a);
        lanes.add_to_norms(sizes, i + first);
      }
    }
    const unsigned beyond = is_exact ? batch.differing : batch.differing & ~allowed;
    if (failing == 0 && beyond != 0) [[unlikely]] {
      tally.first_index = pairs.run.index + i + static_cast<unsigned>(std::countr_zero(beyond));
    }
    differing += count(batch.differing);
    failing += count(beyond);
    max_ulp = hn::Max(max_ulp, batch.ulp);
  }
  lanes.finish(tally.figures);
  tally.figures.count = failing;
  tally.figures.tolerated = differing - failing;
  tally.figures.max_ulp = hn::GetLane(hn::MaxOfLanes(ulps, max_ulp));
  total.merge(tally);
  return end;
}

std::uint64_t tally_any_type(Tally& tally, ElementType type, const ElementPairs& pairs,
                             const Tolerance& tolerance) {
  switch (type) {
    using enum ElementType;
      // clang-format off
    case I8: return tally_batches<I8, std::int8_t>(tally, pairs, tolerance);
    case I16: return tally_batches<I16, std::int16_t>(tally, pairs, tolerance);
    case I32: return tally_batches<I32, std::int32_t>(tally, pairs, tolerance);
    case I64: return tally_batches<I64, std::int64_t>(tally, pairs, tolerance);
    case U8: return tally_batches<U8, std::uint8_t>(tally, pairs, tolerance);
    case U16: return tally_batches<U16, std::uint16_t>(tally, pairs, tolerance);
    case U32: return tally_batches<U32, std::uint32_t>(tally, pairs, tolerance);
    case U64: return tally_batches<U64, std::uint64_t>(tally, pairs, tolerance);
    case E4M3: return tally_batches<E4M3, std::int8_t>(tally, pairs, tolerance);
    case E5M2: return tally_batches<E5M2, std::int8_t>(tally, pairs, tolerance);
    case F16: return tally_batches<F16, std::int16_t>(tally, pairs, tolerance);
    case BF16: return tally_batches<BF16, std::int16_t>(tally, pairs, tolerance);
    case F32: return tally_batches<F32, std::int32_t>(tally, pairs, tolerance);
    case F64: return tally_batches<F64, std::int64_t>(tally, pairs, tolerance);
    default: return 0;
      // clang-format on
  }
}

}  // namespace
}  // namespace ptxstep::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if defined(PTXSTEP_WITHOUT_HIGHWAY) || HWY_ONCE
namespace ptxstep {

std::uint64_t tally_in_lanes(Tally& tally, ElementType type, const ElementPairs& pairs,
                             const Tolerance& tolerance) {
  constexpr std::uint64_t shortest_worthwhile_run = 16;
  constexpr decltype(&tally_in_lanes) none = nullptr;
  static const auto vectorized = PTXSTEP_VECTORIZED_OR(tally_any_type, none);
  if (vectorized == nullptr || pairs.run.stride != 1 || pairs.run.count < shortest_worthwhile_run) {
    return 0;
  }
  return vectorized(tally, type, pairs, tolerance);
}

}  // namespace ptxstep
#endif
