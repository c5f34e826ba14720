#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <vector>

#include "harness/data/element.hpp"
#include "replay/views/tally.hpp"

// How far apart two elements are, and whether a tolerance allows it.

namespace ptxstep {

/// The distance between two elements. If `finite` is false, only `differs` is meaningful.
struct PairMeasure {
  Magnitudes magnitudes;
  std::uint64_t ulp = 0;
  bool differs = false;
  bool finite = true;
};

/// Without a branch, because signs and order are unpredictable.
inline std::uint64_t negate_if(bool condition, std::uint64_t value) {
  const std::uint64_t mask = 0 - static_cast<std::uint64_t>(condition);
  return (value ^ mask) - mask;
}

template <typename Integer>
std::uint64_t integer_distance(Integer a, Integer b) {
  return negate_if(a < b, static_cast<std::uint64_t>(a) - static_cast<std::uint64_t>(b));
}

/// Returns a float's rank among the values of its format. Both zeros have rank 0.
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

/// A tolerance in the form that the inner loop tests. A limit that was not given is 0.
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

/// A pair in which either value is a NaN or an infinity.
struct SpecialPair {
  Magnitudes magnitudes;
  bool match = false;  ///< Any tolerance allows it.
};

inline SpecialPair measure_special_pair(ElementType type, ByteSpan bytes_a, ByteSpan bytes_b) {
  const std::complex<double> a = decode_element(type, bytes_a);
  const std::complex<double> b = decode_element(type, bytes_b);
  const auto modulus = [](std::complex<double> z) {
    return std::isnan(z.real()) || std::isnan(z.imag()) ? std::nan("") : std::abs(z);
  };
  Magnitudes magnitudes{.a = modulus(a), .b = modulus(b)};
  const bool match = a == b || (std::isnan(magnitudes.a) && std::isnan(magnitudes.b));
  magnitudes.difference = match ? 0 : modulus(a - b);
  return {magnitudes, match};
}

/// Calls `with`, passing the function object that measures pairs of that element type.
template <typename With>
void with_pair_measure(ElementType type, const With& with) {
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

}  // namespace ptxstep
