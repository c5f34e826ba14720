// The commonest large comparison, four elements at a time. The compiler's vector types become
// SSE2 or NEON, which every host has. The figures are exactly those of the general loop.

#include <algorithm>
#include <cmath>

#include "replay/views/tally.hpp"

namespace ptxstep {
namespace {

using FourInts = std::int32_t __attribute__((vector_size(16)));
using FourFloats = float __attribute__((vector_size(16)));
using FourDoubles = double __attribute__((vector_size(32)));
using TwoDoubles = double __attribute__((vector_size(16)));
using TwoLongs = std::int64_t __attribute__((vector_size(16)));

template <typename Lanes>
Lanes lane_max(Lanes a, Lanes b) {
  return b > a ? b : a;
}

TwoDoubles lane_abs(TwoDoubles value) {
  return std::bit_cast<TwoDoubles>(std::bit_cast<TwoLongs>(value) &
                                   std::numeric_limits<std::int64_t>::max());
}

/// Lanes `First` and `First + 1`, exactly.
template <int First, typename Lanes>
TwoDoubles widen_lanes(Lanes lanes) {
  const auto wide = __builtin_convertvector(lanes, FourDoubles);
  return TwoDoubles{wide[First], wide[First + 1]};
}

struct F32Lanes {
  FourFloats values;
  FourInts magnitude_bits;
  FourInts ordinals;

  explicit F32Lanes(FourInts bits)
      : values(std::bit_cast<FourFloats>(bits)),
        magnitude_bits(bits & 0x7FFFFFFF),
        ordinals((magnitude_bits ^ (bits >> 31)) - (bits >> 31)) {}
};

/// The figures that need the range or the precision of a double.
struct WideLaneFigures {
  TwoDoubles absolute{};
  TwoDoubles relative{};
  TwoDoubles ulp{};
  TwoLongs allowed{};

  template <int First>
  void add(const F32Lanes& a, const F32Lanes& b, double most_ulp, double atol, double rtol) {
    const TwoDoubles wide_a = widen_lanes<First>(a.values);
    const TwoDoubles distance = lane_abs(wide_a - widen_lanes<First>(b.values));
    const TwoDoubles steps =
        lane_abs(widen_lanes<First>(a.ordinals) - widen_lanes<First>(b.ordinals));
    absolute = lane_max(absolute, distance);
    relative = lane_max(relative, distance / lane_abs(wide_a));
    ulp = lane_max(ulp, steps);
    // A comparison gives -1 in each lane where it holds.
    allowed -= std::bit_cast<TwoLongs>(
        std::bit_cast<FourInts>(steps <= most_ulp) |
        std::bit_cast<FourInts>(distance <= atol + rtol * lane_abs(wide_a)));
  }
};

}  // namespace

[[gnu::flatten]] std::optional<Comparison> compare_finite_f32(const std::byte* a,
                                                              const std::byte* b,
                                                              std::uint64_t count,
                                                              const Tolerance& tolerance) {
  const auto most_ulp = static_cast<double>(tolerance.ulp.value_or(0));
  const double atol = tolerance.atol.value_or(0);
  const double rtol = tolerance.rtol.value_or(0);
  WideLaneFigures wide;
  FourInts greatest_a{};
  FourInts greatest_b{};
  FourInts same{};
  for (std::size_t offset = 0; offset < count * sizeof(float); offset += sizeof(FourInts)) {
    const auto bits_a = load_unchecked<FourInts>(a + offset);
    const auto bits_b = load_unchecked<FourInts>(b + offset);
    const F32Lanes lanes_a(bits_a);
    const F32Lanes lanes_b(bits_b);
    same -= bits_a == bits_b;
    greatest_a = lane_max(greatest_a, lanes_a.magnitude_bits);
    greatest_b = lane_max(greatest_b, lanes_b.magnitude_bits);
    wide.add<0>(lanes_a, lanes_b, most_ulp, atol, rtol);
    wide.add<2>(lanes_a, lanes_b, most_ulp, atol, rtol);
  }

  const auto greatest_value = [](FourInts bits) -> double {
    return std::bit_cast<float>(std::max({bits[0], bits[1], bits[2], bits[3]}));
  };
  Comparison figures{.max_absolute = std::max(wide.absolute[0], wide.absolute[1]),
                     .max_relative = std::max(wide.relative[0], wide.relative[1]),
                     .max_ulp = static_cast<std::uint64_t>(std::max(wide.ulp[0], wide.ulp[1])),
                     .norm_a = greatest_value(greatest_a),
                     .norm_b = greatest_value(greatest_b)};
  if (!std::isfinite(figures.norm_a) || !std::isfinite(figures.norm_b)) {
    return std::nullopt;
  }
  const std::int64_t identical = same[0] + same[1] + same[2] + same[3];
  const std::int64_t passing = tolerance.is_exact() ? identical : wide.allowed[0] + wide.allowed[1];
  figures.count = count - static_cast<std::uint64_t>(passing);
  figures.tolerated = static_cast<std::uint64_t>(passing - identical);
  figures.norm_difference = figures.max_absolute;
  return figures;
}

}  // namespace ptxstep
