#include "replay/views/tally.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <vector>

#include "harness/data/element.hpp"

namespace ptxstep {
namespace {

/// What one pair of elements adds to the figures. Only `differs` means anything unless `finite`.
struct PairMeasure {
  Magnitudes magnitudes;
  std::uint64_t ulp = 0;
  bool differs = false;
  bool finite = true;
};

/// Without a branch, because signs and order are unpredictable.
std::uint64_t negate_if(bool condition, std::uint64_t value) {
  const std::uint64_t mask = 0 - static_cast<std::uint64_t>(condition);
  return (value ^ mask) - mask;
}

template <typename Integer>
std::uint64_t integer_distance(Integer a, Integer b) {
  return negate_if(a < b, static_cast<std::uint64_t>(a) - static_cast<std::uint64_t>(b));
}

/// A float's place among the numbers of its format. Both zeros are at 0.
template <typename Bits>
std::int64_t float_ordinal(Bits bits) {
  const std::uint64_t magnitude = bits & (std::numeric_limits<Bits>::max() >> 1);
  return static_cast<std::int64_t>(negate_if(bits != magnitude, magnitude));
}

template <typename Integer>
struct IntegerMeasure {
  static constexpr std::size_t size = sizeof(Integer);

  PairMeasure operator()(const std::byte* at_a, const std::byte* at_b) const {
    const auto a = load_unchecked<Integer>(at_a);
    const auto b = load_unchecked<Integer>(at_b);
    const std::uint64_t distance = integer_distance(a, b);
    return {.magnitudes = {std::fabs(static_cast<double>(a)), std::fabs(static_cast<double>(b)),
                           static_cast<double>(distance)},
            .ulp = distance,
            .differs = a != b};
  }
};

template <typename Bits>
struct FloatMeasure {
  static constexpr std::size_t size = sizeof(Bits);
  const float* table = nullptr;  ///< Every value of a format narrower than f32.

  double value(Bits bits) const {
    if constexpr (size == sizeof(double)) {
      return std::bit_cast<double>(bits);
    } else if constexpr (size == sizeof(float)) {
      return std::bit_cast<float>(bits);
    } else {
      return table[bits];
    }
  }

  PairMeasure operator()(const std::byte* at_a, const std::byte* at_b) const {
    const auto bits_a = load_unchecked<Bits>(at_a);
    const auto bits_b = load_unchecked<Bits>(at_b);
    const double a = value(bits_a);
    const double b = value(bits_b);
    return {.magnitudes = {std::fabs(a), std::fabs(b), std::fabs(a - b)},
            .ulp = integer_distance(float_ordinal(bits_a), float_ordinal(bits_b)),
            .differs = bits_a != bits_b,
            .finite = std::isfinite(a) && std::isfinite(b)};
  }
};

template <typename Bits>
struct ComplexMeasure {
  static constexpr std::size_t size = 2 * sizeof(Bits);

  PairMeasure operator()(const std::byte* at_a, const std::byte* at_b) const {
    const PairMeasure real = FloatMeasure<Bits>{}(at_a, at_b);
    const PairMeasure imaginary = FloatMeasure<Bits>{}(at_a + sizeof(Bits), at_b + sizeof(Bits));
    const auto modulus = [&](double Magnitudes::* side) {
      const double x = real.magnitudes.*side;
      const double y = imaginary.magnitudes.*side;
      // std::hypot is many times slower, and needed only where a square may leave the range.
      const double square = x * x + y * y;
      return square > 1e-290 && square < 1e290 ? std::sqrt(square) : std::hypot(x, y);
    };
    return {.magnitudes = {modulus(&Magnitudes::a), modulus(&Magnitudes::b),
                           modulus(&Magnitudes::difference)},
            .ulp = std::max(real.ulp, imaginary.ulp),
            .differs = real.differs || imaginary.differs,
            .finite = real.finite && imaginary.finite};
  }
};

template <ElementType Type>
const float* narrow_float_table() {
  static const std::vector<float> table = [] {
    std::vector<float> values(std::size_t{1} << (8 * size_of(Type)));
    for (std::uint32_t bits = 0; bits < values.size(); ++bits) {
      values[bits] = static_cast<float>(decode_float(bits, float_format_of(Type)));
    }
    return values;
  }();
  return table.data();
}

/// A tolerance in the form that the loop tests. What was not given allows no distance.
struct ToleranceLimits {
  bool exact;
  std::uint64_t ulp;
  double atol;
  double rtol;

  explicit ToleranceLimits(const Tolerance& tolerance)
      : exact(tolerance.is_exact()),
        ulp(tolerance.ulp.value_or(0)),
        atol(tolerance.atol.value_or(0)),
        rtol(tolerance.rtol.value_or(0)) {}

  bool allow(const PairMeasure& pair) const {
    const bool near = pair.magnitudes.difference <= atol + rtol * pair.magnitudes.a;
    return !exact && (static_cast<int>(near) | static_cast<int>(pair.ulp <= ulp)) != 0;
  }
};

/// Counts pair `i`, in which a NaN or an infinity takes part.
void tally_special_pair(Tally& tally, ElementType type, const ElementPairs& pairs, std::uint64_t i,
                        bool exact) {
  const std::size_t size = size_of(type);
  const ByteSpan bytes_a(pairs.a + i * pairs.run.stride * size, size);
  const ByteSpan bytes_b(pairs.b + i * pairs.run.stride * size, size);
  const std::complex<double> a = decode_element(type, bytes_a);
  const std::complex<double> b = decode_element(type, bytes_b);
  const auto modulus = [](std::complex<double> z) {
    return std::isnan(z.real()) || std::isnan(z.imag()) ? std::nan("") : std::abs(z);
  };
  Magnitudes magnitudes{.a = modulus(a), .b = modulus(b)};
  const bool match = a == b || (std::isnan(magnitudes.a) && std::isnan(magnitudes.b));
  magnitudes.difference = match ? 0 : modulus(a - b);

  Comparison& figures = tally.figures;
  figures.nans_a += std::isnan(magnitudes.a) ? 1 : 0;
  figures.nans_b += std::isnan(magnitudes.b) ? 1 : 0;
  figures.infinities_a += std::isinf(magnitudes.a) ? 1 : 0;
  figures.infinities_b += std::isinf(magnitudes.b) ? 1 : 0;
  if (!std::ranges::equal(bytes_a, bytes_b)) {
    if (match && !exact) {
      ++figures.tolerated;
    } else {
      ++figures.count;
      tally.first_index = std::min(tally.first_index, pairs.run.index + i * pairs.run.stride);
    }
  }
  if (pairs.row_sums) {
    pairs.row_sums->add(pairs.run.row + i * pairs.run.row_step, magnitudes);
  } else {
    tally.add_to_norms(magnitudes);
  }
}

/// Counts the finite pairs, and says whether there were others. It makes no calls and keeps its
/// figures in locals, so that they stay in registers.
template <bool IsMatrix, typename Measure>
bool tally_finite_pairs(Tally& tally, const ElementPairs pairs, const ToleranceLimits limits,
                        const Measure measure) {
  Magnitudes greatest;
  double max_relative = 0;
  std::uint64_t max_ulp = 0;
  std::uint64_t differing = 0;
  std::uint64_t tolerated = 0;
  bool has_special = false;
  const std::size_t step = pairs.run.stride * Measure::size;
  for (std::uint64_t i = 0; i < pairs.run.count; ++i) {
    const PairMeasure pair = measure(pairs.a + i * step, pairs.b + i * step);
    if (!pair.finite) [[unlikely]] {
      has_special = true;
      continue;
    }
    if constexpr (IsMatrix) {
      pairs.row_sums->add(pairs.run.row + i * pairs.run.row_step, pair.magnitudes);
    } else {
      greatest.a = std::max(greatest.a, pair.magnitudes.a);
      greatest.b = std::max(greatest.b, pair.magnitudes.b);
    }
    greatest.difference = std::max(greatest.difference, pair.magnitudes.difference);
    // std::max keeps its first argument when the second is the NaN of 0 / 0.
    max_relative = std::max(max_relative, pair.magnitudes.difference / pair.magnitudes.a);
    max_ulp = std::max(max_ulp, pair.ulp);
    differing += static_cast<std::uint64_t>(pair.differs);
    tolerated +=
        static_cast<std::uint64_t>(limits.allow(pair)) & static_cast<std::uint64_t>(pair.differs);
  }

  Comparison& figures = tally.figures;
  figures.count += differing - tolerated;
  figures.tolerated += tolerated;
  figures.max_absolute = std::max(figures.max_absolute, greatest.difference);
  figures.max_relative = std::max(figures.max_relative, max_relative);
  figures.max_ulp = std::max(figures.max_ulp, max_ulp);
  if constexpr (!IsMatrix) {
    tally.add_to_norms(greatest);
  }
  return has_special;
}

template <typename Measure>
void tally_with(Tally& tally, ElementType type, const ElementPairs& pairs,
                const ToleranceLimits& limits, const Measure& measure) {
  const std::uint64_t count_before = tally.figures.count;
  const bool has_special = pairs.row_sums
                               ? tally_finite_pairs<true>(tally, pairs, limits, measure)
                               : tally_finite_pairs<false>(tally, pairs, limits, measure);
  const bool may_hold_first =
      tally.figures.count != count_before && pairs.run.index < tally.first_index;
  if (!has_special && !may_hold_first) {
    return;
  }
  for (std::uint64_t i = 0; i < pairs.run.count; ++i) {
    const std::uint64_t step = i * pairs.run.stride;
    const PairMeasure pair =
        measure(pairs.a + step * Measure::size, pairs.b + step * Measure::size);
    if (!pair.finite) {
      tally_special_pair(tally, type, pairs, i, limits.exact);
    } else if (pair.differs && !limits.allow(pair)) {
      tally.first_index = std::min(tally.first_index, pairs.run.index + step);
    }
  }
}

double greater_or_nan(double a, double b) { return std::isnan(b) ? b : std::max(a, b); }

}  // namespace

void RowSums::reset(std::size_t rows) {
  a.assign(rows, 0);
  b.assign(rows, 0);
  difference.assign(rows, 0);
}

void RowSums::add(const RowSums& other) {
  if (empty()) {
    *this = other;
    return;
  }
  for (std::size_t row = 0; row < other.a.size(); ++row) {
    add(row, {other.a[row], other.b[row], other.difference[row]});
  }
}

void Tally::add_pairs(ElementType type, ElementPairs pairs, const Tolerance& tolerance) {
  if (const std::uint64_t done = tally_in_lanes(*this, type, pairs, tolerance); done != 0) {
    if (done == pairs.run.count) {
      return;
    }
    pairs.a += done * size_of(type);
    pairs.b += done * size_of(type);
    pairs.run.skip(done);
  }
  const auto with = [&](const auto& measure) {
    tally_with(*this, type, pairs, ToleranceLimits(tolerance), measure);
  };
  switch (type) {
    using enum ElementType;
      // clang-format off
    case I8: with(IntegerMeasure<std::int8_t>{}); break;
    case I16: with(IntegerMeasure<std::int16_t>{}); break;
    case I32: with(IntegerMeasure<std::int32_t>{}); break;
    case I64: with(IntegerMeasure<std::int64_t>{}); break;
    case U8: with(IntegerMeasure<std::uint8_t>{}); break;
    case U16: with(IntegerMeasure<std::uint16_t>{}); break;
    case U32: with(IntegerMeasure<std::uint32_t>{}); break;
    case U64: with(IntegerMeasure<std::uint64_t>{}); break;
    case F16: with(FloatMeasure<std::uint16_t>{narrow_float_table<F16>()}); break;
    case BF16: with(FloatMeasure<std::uint16_t>{narrow_float_table<BF16>()}); break;
    case F32: with(FloatMeasure<std::uint32_t>{}); break;
    case F64: with(FloatMeasure<std::uint64_t>{}); break;
    case E4M3: with(FloatMeasure<std::uint8_t>{narrow_float_table<E4M3>()}); break;
    case E5M2: with(FloatMeasure<std::uint8_t>{narrow_float_table<E5M2>()}); break;
    case C64: with(ComplexMeasure<std::uint32_t>{}); break;
    case C128: with(ComplexMeasure<std::uint64_t>{}); break;
      // clang-format on
  }
}

void Tally::add_to_norms(const Magnitudes& magnitudes) {
  figures.norm_a = greater_or_nan(figures.norm_a, magnitudes.a);
  figures.norm_b = greater_or_nan(figures.norm_b, magnitudes.b);
  figures.norm_difference = greater_or_nan(figures.norm_difference, magnitudes.difference);
}

void Tally::add_to_norms(const RowSums& sums) {
  for (std::size_t row = 0; row < sums.a.size(); ++row) {
    add_to_norms(Magnitudes{sums.a[row], sums.b[row], sums.difference[row]});
  }
}

void Tally::merge(const Tally& other) {
  const Comparison& more = other.figures;
  figures.count += more.count;
  figures.tolerated += more.tolerated;
  figures.max_absolute = std::max(figures.max_absolute, more.max_absolute);
  figures.max_relative = std::max(figures.max_relative, more.max_relative);
  figures.max_ulp = std::max(figures.max_ulp, more.max_ulp);
  add_to_norms(Magnitudes{more.norm_a, more.norm_b, more.norm_difference});
  figures.nans_a += more.nans_a;
  figures.nans_b += more.nans_b;
  figures.infinities_a += more.infinities_a;
  figures.infinities_b += more.infinities_b;
  figures.left_out_shared_pages = figures.left_out_shared_pages || more.left_out_shared_pages;
  differing_bytes += other.differing_bytes;
  first_index = std::min(first_index, other.first_index);
}

}  // namespace ptxstep
