#include "ptx/exec/matrix/product.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "ptx/exec/math/conversion.hpp"
#include "ptx/exec/math/floating.hpp"
#include "ptx/exec/matrix/dot_product.hpp"

namespace ptxstep::ptx::matrix {
namespace {

unsigned position_of(const Product& product, const Matrices& in, unsigned row, unsigned term) {
  return in.positions.empty() ? term : in.positions[row * product.terms + term];
}

void convert_cells(Cells& cells, Element from, Element to) {
  if (from == to) {
    return;
  }
  for (std::uint64_t& cell : cells) {
    const double value = decode_float(static_cast<std::uint32_t>(cell), facts_of(from).format);
    cell = encode_float(value, facts_of(to).format);
  }
}

/// Returns B's strips, ordered so that the strips of the same columns are adjacent.
std::vector<Strip> strips_of(const Product& product, const Cells& b) {
  std::vector<Strip> strips;
  strips.reserve(b.size() / strip_width);
  for (std::size_t column = 0; column < product.columns; column += strip_width) {
    for (std::size_t k = 0; k < product.depth; ++k) {
      strips.push_back(strip_of(&b[column * product.depth + k], product.depth, product.b));
    }
  }
  return strips;
}

std::vector<Term> terms_of(const Product& product, const Matrices& in) {
  std::vector<Term> terms(in.a.size());
  for (std::size_t first = 0; first < terms.size(); first += strip_width) {
    const Strip strip = strip_of(&in.a[first], 1, product.a);
    for (std::size_t j = 0; j < strip_width; ++j) {
      const std::size_t cell = first + j;
      // A line's length is a power of two.
      const std::size_t row =
          in.positions.empty() ? cell & (product.terms - 1) : in.positions[cell];
      terms[cell] = {strip.significands[j], strip.exponents[j], static_cast<std::uint32_t>(row)};
    }
  }
  return terms;
}

/// Each line has one scale, which is a power of two.
void scale_lines(const Product& product, const Matrices& in, std::vector<Term>& terms,
                 std::vector<Strip>& strips) {
  for (std::size_t i = 0; i < terms.size(); ++i) {
    scale_number(terms[i].significand, terms[i].exponent, in.a_scales[i / product.terms]);
  }
  for (std::size_t i = 0; i < strips.size(); ++i) {
    for (std::size_t j = 0; j < strip_width; ++j) {
      scale_number(strips[i].significands[j], strips[i].exponents[j],
                   in.b_scales[i / product.depth * strip_width + j]);
    }
  }
}

/// Every fp6 and fp4 number is an e4m3 number too.
void widen_to_fp8(Cells& cells, Element& element) {
  if (!is_below_fp8(element)) {
    return;
  }
  const unsigned shift = element == Element::E2M1 ? 2 : 0;
  std::array<std::uint32_t, 64> table{};
  for (std::uint32_t bits = 0; bits < table.size(); ++bits) {
    table.at(bits) =
        encode_float(decode_float(bits >> shift, facts_of(element).format), e4m3_format);
  }
  for (std::uint64_t& cell : cells) {
    cell = table.at(cell % table.size());
  }
  element = Element::E4M3;
}

void multiply_fused(Product product, Matrices& in) {
  widen_to_fp8(in.a, product.a);
  widen_to_fp8(in.b, product.b);
  const bool is_f16 = product.c == Element::F16 && product.d == Element::F16;
  const Element sum_type = is_f16 ? Element::F16 : Element::F32;
  const TensorAdder& unit = product.adder;
  const Adder adder{unit.fraction_bits, is_f16 ? unit.least_f16_exponent : unit.least_exponent,
                    is_f16};
  std::vector<Strip> strips = strips_of(product, in.b);
  std::vector<Term> terms = terms_of(product, in);
  if (product.scaled_blocks != 0) {
    scale_lines(product, in, terms, strips);
  }
  convert_cells(in.sums, product.c, sum_type);
  for (unsigned row = 0; row < product.rows; ++row) {
    for (std::size_t column = 0; column < product.columns; column += strip_width) {
      const StripSums sums(&in.sums[std::size_t{row} * product.columns + column], strip_width);
      for (unsigned first = 0; first < product.terms; first += product.fused_terms) {
        add_dot_products(adder,
                         std::span(terms).subspan(row * product.terms + first, product.fused_terms),
                         &strips[column / strip_width * product.depth], sums);
      }
    }
  }
  convert_cells(in.sums, sum_type, product.d);
}

Cells widened_to_f16(Cells cells, Element fp8) {
  static const std::array<Cells, 2> tables = [] {
    std::array<Cells, 2> made{Cells(256), Cells(256)};
    for (std::size_t i = 0; i < made.size(); ++i) {
      std::iota(made[i].begin(), made[i].end(), 0);
      convert_cells(made[i], i == 0 ? Element::E4M3 : Element::E5M2, Element::F16);
    }
    return made;
  }();
  const Cells& table = tables[fp8 == Element::E4M3 ? 0 : 1];
  for (std::uint64_t& cell : cells) {
    cell = table[cell];
  }
  return cells;
}

/// The first step takes the low half of each of A's registers, and the second the high half.
void multiply_widened(const Product& product, Matrices& in) {
  Matrices wide{.b = widened_to_f16(in.b, product.b), .sums = Cells(in.sums.size())};
  for (unsigned row = 0; row < product.rows; ++row) {
    for (const unsigned half : {0U, 2U}) {
      for (unsigned k = 0; k < product.terms; ++k) {
        if ((k & 2) == half) {
          wide.a.push_back(in.a[row * product.terms + k]);
          wide.positions.push_back(static_cast<std::uint8_t>(position_of(product, in, row, k)));
        }
      }
    }
  }
  wide.a = widened_to_f16(std::move(wide.a), product.a);
  Product in_f16 = product;
  in_f16.a = in_f16.b = Element::F16;
  in_f16.fused_terms = product.terms / 2;
  multiply_fused(in_f16, wide);
  const Modes modes{.type = product.d == Element::F16 ? Type::F16 : Type::F32};
  for (std::size_t i = 0; i < in.sums.size(); ++i) {
    in.sums[i] = math::float_add({in.sums[i], wide.sums[i]}, modes);
  }
}

/// Calls `sum(c, a, b)` with a line of A and the elements of B that it multiplies.
template <typename Sum>
void for_each_sum(const Product& product, Matrices& in, const Sum& sum) {
  Cells gathered(in.positions.empty() ? 0 : product.terms);
  for (unsigned row = 0; row < product.rows; ++row) {
    const std::uint64_t* a = &in.a[std::size_t{row} * product.terms];
    for (std::size_t column = 0; column < product.columns; ++column) {
      const std::uint64_t* b = &in.b[column * product.depth];
      for (unsigned k = 0; k < gathered.size(); ++k) {
        gathered[k] = b[position_of(product, in, row, k)];
      }
      std::uint64_t& cell = in.sums[std::size_t{row} * product.columns + column];
      cell = sum(cell, a, gathered.empty() ? b : gathered.data());
    }
  }
}

float widened(std::uint64_t bits, Element element) {
  return static_cast<float>(
      decode_float(static_cast<std::uint32_t>(bits), facts_of(element).format));
}

/// Each sum has four f16 terms, whose products are exact in f32.
void multiply_singles(const Product& product, Matrices& in) {
  for_each_sum(product, in, [&](std::uint64_t c, const std::uint64_t* a, const std::uint64_t* b) {
    const auto term = [&](int k) { return widened(a[k], product.a) * widened(b[k], product.b); };
    const float start = widened(c, product.c);
    const float sum = product.d == Element::F16
                          ? (start + (term(0) + term(1))) + (term(2) + term(3))
                          : start + (0.0F + term(0) + term(1) + term(2) + term(3));
    return encode_float(sum, facts_of(product.d).format);
  });
}

/// The values of lines of fp4, each multiplied by its block's scale.
std::vector<double> scaled_values(const Product& product, const Cells& cells, const Cells& scales) {
  const std::size_t block = cells.size() / scales.size();
  std::vector<double> values(cells.size());
  for (std::size_t i = 0; i < cells.size(); ++i) {
    const std::uint64_t scale = scales[i / block];
    values[i] = decode_float(static_cast<std::uint32_t>(cells[i]), e2m1_format) *
                (product.has_e4m3_scales ? decode_float(scale & 0x7FU, e4m3_format)
                                         : math::scale_value(scale));
  }
  return values;
}

void multiply_scaled_fp4(const Product& product, Matrices& in) {
  const std::vector<double> a = scaled_values(product, in.a, in.a_scales);
  const std::vector<double> b = scaled_values(product, in.b, in.b_scales);
  for (std::size_t i = 0; i < in.sums.size(); ++i) {
    const double* row = &a[i / product.columns * product.terms];
    const double* column = &b[i % product.columns * product.depth];
    const double sum = std::inner_product(row, row + product.terms, column,
                                          double{widened(in.sums[i], Element::F32)});
    const bool overflows = std::abs(sum) >= 0x1p128;
    in.sums[i] =
        encode_float(sum, f32_format, overflows ? Rounding::NearestEven : Rounding::TowardZero);
  }
}

std::uint64_t double_step(std::uint64_t a, std::uint64_t b, std::uint64_t c, Rounding rounding) {
  const auto real = [](std::uint64_t bits) { return std::bit_cast<double>(bits); };
  const double nearest = std::fma(real(a), real(b), real(c));
  if (!std::isnan(nearest)) {
    return rounding == Rounding::NearestEven
               ? std::bit_cast<std::uint64_t>(nearest)
               : math::float_multiply_add({a, b, c}, {.type = Type::F64, .rounding = rounding});
  }
  for (const std::uint64_t source : {b, c, a}) {
    if (std::isnan(real(source))) {
      return source | math::f64_quiet_bit;
    }
  }
  return math::f64_nan;
}

void multiply_doubles(const Product& product, Matrices& in) {
  for_each_sum(product, in, [&](std::uint64_t c, const std::uint64_t* a, const std::uint64_t* b) {
    for (unsigned k = 0; k < product.terms; ++k) {
      c = double_step(a[k], b[k], c, product.rounding);
    }
    return c;
  });
}

void extend_signs(Cells& cells, Element element) {
  if (element == Element::S4 || element == Element::S8) {
    const std::uint64_t sign = std::uint64_t{1} << (bits_of(element) - 1);
    for (std::uint64_t& cell : cells) {
      cell = (cell ^ sign) - sign;
    }
  }
}

void multiply_integers(const Product& product, Matrices& in) {
  extend_signs(in.a, product.a);
  extend_signs(in.b, product.b);
  for_each_sum(product, in, [&](std::uint64_t c, const std::uint64_t* a, const std::uint64_t* b) {
    std::int64_t sum = static_cast<std::int32_t>(c);
    for (unsigned k = 0; k < product.terms; ++k) {
      sum += static_cast<std::int64_t>(a[k] * b[k]);
    }
    if (product.summation == Summation::Saturating) {
      sum = std::clamp<std::int64_t>(sum, INT32_MIN, INT32_MAX);
    }
    return static_cast<std::uint32_t>(sum);
  });
}

void count_bits(const Product& product, Matrices& in) {
  const bool is_xor = product.summation == Summation::CountXor;
  for_each_sum(product, in, [&](std::uint64_t c, const std::uint64_t* a, const std::uint64_t* b) {
    for (unsigned k = 0; k < product.terms; ++k) {
      c += static_cast<unsigned>(std::popcount(is_xor ? a[k] ^ b[k] : a[k] & b[k]));
    }
    return static_cast<std::uint32_t>(c);
  });
}

}  // namespace

void use_tensor_cores(Product& product, const GpuModel& model) {
  constexpr unsigned f16_bits = 16;
  product.adder = model.adder;
  product.fused_terms =
      std::min(product.terms, model.adder.f16_terms * f16_bits / bits_of(product.a));
}

void negate(Cells& cells, Element element) {
  const bool is_in_six_bits = is_below_fp8(element) && element != Element::PackedE2M1;
  for (std::uint64_t& cell : cells) {
    cell ^= std::uint64_t{1} << (is_in_six_bits ? 5 : bits_of(element) - 1);
  }
}

void multiply_and_add(const Product& product, Matrices& matrices) {
  switch (product.summation) {
    case Summation::Fused:
      multiply_fused(product, matrices);
      break;
    case Summation::WidenedFp8:
      multiply_widened(product, matrices);
      break;
    case Summation::ScaledFp4:
      multiply_scaled_fp4(product, matrices);
      break;
    case Summation::SinglePrecision:
      multiply_singles(product, matrices);
      break;
    case Summation::DoublePrecision:
      multiply_doubles(product, matrices);
      break;
    case Summation::Wrapping:
    case Summation::Saturating:
      multiply_integers(product, matrices);
      break;
    case Summation::CountAnd:
    case Summation::CountXor:
      count_bits(product, matrices);
      break;
  }
}

}  // namespace ptxstep::ptx::matrix
