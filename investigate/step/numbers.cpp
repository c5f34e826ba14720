#include "investigate/step/numbers.hpp"

#include <algorithm>
#include <cmath>

#include "ptx/ir/value_text.hpp"

namespace ptxstep {
namespace {

int fraction_bits_of(ElementType type) {
  switch (type) {
    case ElementType::F64:
      return 52;
    case ElementType::F32:
      return 23;
    case ElementType::F16:
      return 10;
    default:
      return 7;
  }
}

std::uint64_t magnitude_bits(std::uint64_t bits, ElementType type) {
  return bits & ((1ULL << (8 * size_of(type) - 1)) - 1);
}

}  // namespace

std::optional<RealPair> real_pair(std::uint64_t a, std::uint64_t b, ptx::Type type) {
  if (!ptx::is_float(type)) {
    return std::nullopt;
  }
  const ElementType element = ptx::element_type_of(type).value();
  const bool is_packed = size_of(element) != ptx::width_of(type);
  const unsigned shift = is_packed && ((a ^ b) & 0xFFFFU) == 0 ? 16 : 0;
  return RealPair{element, shift, ptx::real_value(a >> shift, element),
                  ptx::real_value(b >> shift, element)};
}

std::optional<std::uint64_t> ulps_between(std::uint64_t a, std::uint64_t b, ptx::Type type) {
  const auto pair = real_pair(a, b, type);
  if (!pair || std::isnan(pair->a) || std::isnan(pair->b)) {
    return std::nullopt;
  }
  const std::uint64_t of_a = magnitude_bits(a >> pair->shift, pair->type);
  const std::uint64_t of_b = magnitude_bits(b >> pair->shift, pair->type);
  return std::signbit(pair->a) != std::signbit(pair->b)
             ? of_a + of_b
             : std::max(of_a, of_b) - std::min(of_a, of_b);
}

bool are_roughly_equal(std::uint64_t a, std::uint64_t b, ptx::Type type) {
  const auto pair = real_pair(a, b, type);
  if (!pair) {
    return false;
  }
  // The loosest bounds that the ISA gives: tanh's, and near zero those of sin, cos and lg2.
  const double relative = std::max(0x1p-10, 4 * epsilon_of(pair->type));
  return ulps_between(a, b, type).value_or(UINT64_MAX) <= 4 ||
         std::abs(pair->a - pair->b) <=
             std::max(relative * std::min(std::abs(pair->a), std::abs(pair->b)), 0x1p-19);
}

bool is_subnormal(std::uint64_t bits, ptx::Type type) {
  if (!ptx::is_float(type)) {
    return false;
  }
  const ElementType element = ptx::element_type_of(type).value();
  const auto is_tiny = [&](std::uint64_t part) {
    return magnitude_bits(part, element) - 1 < (1ULL << fraction_bits_of(element)) - 1;
  };
  return is_tiny(bits) || (size_of(element) != ptx::width_of(type) && is_tiny(bits >> 16));
}

double epsilon_of(ElementType type) { return std::ldexp(1.0, -fraction_bits_of(type)); }

}  // namespace ptxstep
