// The inner loop of a comparison, for consecutive real elements, in AVX2. The figures are exactly
// those of the general loop, except that the terms along a row are added in another order.

#include "replay/views/tally.hpp"

#ifdef __x86_64__

#include <algorithm>
#include <bit>
#include <cmath>

#include "ptx/exec/machine/lanewise.hpp"
#include "replay/views/tally_lanes.hpp"

namespace ptxstep {
namespace {

/// Accumulates the errors and norms in each SIMD lane.
class LaneFigures {
 public:
  PTXSTEP_AVX2 LaneFigures(const ElementPairs& pairs, const Tolerance& tolerance)
      : atol_(avx2::all(tolerance.atol.value_or(0))),
        rtol_(avx2::all(tolerance.rtol.value_or(0))),
        row_sums_(pairs.row_sums),
        row_(pairs.run.row),
        goes_down_(pairs.run.row_step != 0) {}

  /// The lanes that are within atol and rtol.
  PTXSTEP_AVX2 unsigned near(const avx2::FourMagnitudes& four) const {
    return avx2::mask_of(four.difference <= atol_ + rtol_ * four.a);
  }

  PTXSTEP_AVX2 void add_errors(avx2::Doubles difference, avx2::Doubles a) {
    absolute_ = avx2::raised(absolute_, difference);
    relative_ = avx2::raised(relative_, difference / a);
  }

  /// `position` is that of the first lane in the run.
  PTXSTEP_AVX2 void add_to_norms(const avx2::FourMagnitudes& four, std::uint64_t position) {
    if (row_sums_ == nullptr) {
      norms_ = {avx2::raised(norms_.a, four.a), avx2::raised(norms_.b, four.b),
                avx2::raised(norms_.difference, four.difference)};
    } else if (goes_down_) {
      avx2::add_into(&row_sums_->a[row_ + position], four.a);
      avx2::add_into(&row_sums_->b[row_ + position], four.b);
      avx2::add_into(&row_sums_->difference[row_ + position], four.difference);
    } else {
      norms_ = {norms_.a + four.a, norms_.b + four.b, norms_.difference + four.difference};
    }
  }

  /// For lanes that may hold NaNs or infinities. Returns those within the tolerance, ULPs aside.
  PTXSTEP_AVX2 unsigned add_unusual(avx2::FourMagnitudes four, unsigned differing,
                                    std::uint64_t position, Comparison& figures) {
    const avx2::Doubles infinity = avx2::all(HUGE_VAL);
    const unsigned nan_a = avx2::nan_lanes(four.a);
    const unsigned nan_b = avx2::nan_lanes(four.b);
    figures.nans_a += avx2::count(nan_a);
    figures.nans_b += avx2::count(nan_b);
    figures.infinities_a += avx2::count(avx2::mask_of(four.a == infinity));
    figures.infinities_b += avx2::count(avx2::mask_of(four.b == infinity));
    const unsigned finite = avx2::mask_of(four.a < infinity) & avx2::mask_of(four.b < infinity);
    const unsigned matching = (nan_a & nan_b) | (~differing & 0xFU);
    four.difference = avx2::only_lanes(four.difference, ~matching);
    difference_has_nan_ = difference_has_nan_ || avx2::nan_lanes(four.difference) != 0;
    add_errors(avx2::only_lanes(four.difference, finite), four.a);
    add_to_norms(four, position);
    return matching | (near(four) & finite);
  }

  PTXSTEP_AVX2 void finish(Comparison& figures) const {
    figures.max_absolute = avx2::greatest(absolute_);
    figures.max_relative = avx2::greatest(relative_);
    if (row_sums_ == nullptr) {
      figures.norm_a = figures.nans_a != 0 ? std::nan("") : avx2::greatest(norms_.a);
      figures.norm_b = figures.nans_b != 0 ? std::nan("") : avx2::greatest(norms_.b);
      figures.norm_difference =
          difference_has_nan_ ? std::nan("") : avx2::greatest(norms_.difference);
    } else if (!goes_down_) {
      row_sums_->add(row_,
                     {avx2::sum(norms_.a), avx2::sum(norms_.b), avx2::sum(norms_.difference)});
    }
  }

 private:
  avx2::Doubles atol_;
  avx2::Doubles rtol_;
  avx2::Doubles absolute_{};
  avx2::Doubles relative_{};
  avx2::FourMagnitudes norms_{};  ///< A vector's maxima, or the sums along a row.
  RowSums* row_sums_;
  std::uint64_t row_;
  bool goes_down_;
  bool difference_has_nan_ = false;
};

/// `Batch` holds four or eight pairs. A set of its lanes is a mask with a bit for each.
template <typename Batch>
[[gnu::target("avx2,f16c,popcnt")]] std::uint64_t tally_batches(Tally& total,
                                                                const ElementPairs& pairs,
                                                                const Tolerance& tolerance) {
  const std::uint64_t end = align_down(pairs.run.count, Batch::lanes);
  const bool is_exact = tolerance.is_exact();
  const auto allowed_ulp = Batch::limit(tolerance.ulp.value_or(0));
  auto max_ulp = Batch::limit(0);
  LaneFigures lanes(pairs, tolerance);
  Tally tally;
  std::uint64_t differing = 0;
  std::uint64_t failing = 0;
  for (std::uint64_t i = 0; i < end; i += Batch::lanes) {
    const Batch batch(pairs.a + i * Batch::size, pairs.b + i * Batch::size);
    unsigned allowed = is_exact ? 0 : Batch::at_most(batch.ulp, allowed_ulp) & ~batch.unusual;
#pragma GCC unroll 2
    for (unsigned first = 0; first < Batch::lanes; first += 4) {
      const avx2::FourMagnitudes four = batch.magnitudes(first);
      if (batch.unusual != 0) [[unlikely]] {
        allowed |= lanes.add_unusual(four, batch.differing >> first, i + first, tally.figures)
                   << first;
      } else {
        allowed |= is_exact ? 0 : lanes.near(four) << first;
        lanes.add_errors(four.difference, four.a);
        lanes.add_to_norms(four, i + first);
      }
    }
    const unsigned beyond = is_exact ? batch.differing : batch.differing & ~allowed;
    if (failing == 0 && beyond != 0) [[unlikely]] {
      tally.first_index = pairs.run.index + i + static_cast<unsigned>(std::countr_zero(beyond));
    }
    differing += avx2::count(batch.differing);
    failing += avx2::count(beyond);
    max_ulp = Batch::greater(max_ulp, batch.ulp);
  }
  lanes.finish(tally.figures);
  tally.figures.count = failing;
  tally.figures.tolerated = differing - failing;
  for (unsigned lane = 0; lane < Batch::lanes; ++lane) {
    tally.figures.max_ulp = std::max<std::uint64_t>(tally.figures.max_ulp, max_ulp[lane]);
  }
  total.merge(tally);
  return end;
}

}  // namespace

std::uint64_t tally_in_lanes(Tally& tally, ElementType type, const ElementPairs& pairs,
                             const Tolerance& tolerance) {
  constexpr std::uint64_t shortest_worthwhile_run = 16;
  static const bool is_available = ptx::has_wide_vectors() && __builtin_cpu_supports("f16c");
  if (!is_available || pairs.run.stride != 1 || pairs.run.count < shortest_worthwhile_run) {
    return 0;
  }
  using avx2::EightPairs;
  using avx2::FourPairs;
  switch (type) {
    using enum ElementType;
      // clang-format off
    case I8: return tally_batches<EightPairs<I8, std::int8_t>>(tally, pairs, tolerance);
    case I16: return tally_batches<EightPairs<I16, std::int16_t>>(tally, pairs, tolerance);
    case I32: return tally_batches<EightPairs<I32, std::int32_t>>(tally, pairs, tolerance);
    case U8: return tally_batches<EightPairs<U8, std::uint8_t>>(tally, pairs, tolerance);
    case U16: return tally_batches<EightPairs<U16, std::uint16_t>>(tally, pairs, tolerance);
    case U32: return tally_batches<EightPairs<U32, std::uint32_t>>(tally, pairs, tolerance);
    case E4M3: return tally_batches<EightPairs<E4M3, std::int8_t>>(tally, pairs, tolerance);
    case E5M2: return tally_batches<EightPairs<E5M2, std::int8_t>>(tally, pairs, tolerance);
    case F16: return tally_batches<EightPairs<F16, std::int16_t>>(tally, pairs, tolerance);
    case BF16: return tally_batches<EightPairs<BF16, std::int16_t>>(tally, pairs, tolerance);
    case F32: return tally_batches<EightPairs<F32, std::int32_t>>(tally, pairs, tolerance);
    case I64: return tally_batches<FourPairs<I64>>(tally, pairs, tolerance);
    case U64: return tally_batches<FourPairs<U64>>(tally, pairs, tolerance);
    case F64: return tally_batches<FourPairs<F64>>(tally, pairs, tolerance);
    default: return 0;
      // clang-format on
  }
}

}  // namespace ptxstep

#else

std::uint64_t ptxstep::tally_in_lanes(Tally& /*tally*/, ElementType /*type*/,
                                      const ElementPairs& /*pairs*/,
                                      const Tolerance& /*tolerance*/) {
  return 0;
}

#endif
