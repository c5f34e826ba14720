#include "ptx/ir/value_text.hpp"

#include <bit>
#include <cmath>

#include <fmt/format.h>

#include "base/small_float.hpp"

namespace ptxstep::ptx {

double real_value(std::uint64_t bits, ElementType type) {
  switch (type) {
    case ElementType::F64:
      return std::bit_cast<double>(bits);
    case ElementType::F32:
      return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    default:
      return decode_float(bits & 0xFFFFU, type == ElementType::BF16 ? bf16_format : f16_format);
  }
}

unsigned shift_to_worse_half(std::uint64_t bits, std::uint32_t width, ElementType type) {
  const double low = real_value(bits, type);
  const auto half = static_cast<unsigned>(8 * size_of(type));
  const double high = width == 2 * size_of(type) ? real_value(bits >> half, type) : 0;
  return std::isnan(high) || (std::isinf(high) && std::isfinite(low)) ? half : 0;
}

double register_value(std::uint64_t bits, std::uint32_t width, ElementType type) {
  return real_value(bits >> shift_to_worse_half(bits, width, type), type);
}

std::uint64_t add_bits(std::uint64_t a, std::uint64_t b, std::uint32_t width, ElementType type) {
  const double sum = real_value(a, type) + real_value(b, type);
  if (type == ElementType::F64) {
    return std::bit_cast<std::uint64_t>(sum);
  }
  if (type == ElementType::F32) {
    return std::bit_cast<std::uint32_t>(static_cast<float>(real_value(a, type)) +
                                        static_cast<float>(real_value(b, type)));
  }
  const FloatFormat format = type == ElementType::BF16 ? bf16_format : f16_format;
  const double high = width == 4 ? real_value(a >> 16, type) + real_value(b >> 16, type) : 0;
  return encode_float(high, format) << 16 | encode_float(sum, format);
}

std::string format_real(double value, ElementType type) {
  if (std::isnan(value)) {
    return "NaN";
  }
  return type == ElementType::F64 ? fmt::format("{}", value)
                                  : fmt::format("{}", static_cast<float>(value));
}

std::string format_bits(std::uint64_t bits, Type type) {
  if (type == Type::Pred) {
    return bits != 0 ? "true" : "false";
  }
  if (is_float(type)) {
    const ElementType element = element_type_of(type).value();
    const std::string low = format_real(real_value(bits, element), element);
    return size_of(element) == width_of(type)
               ? low
               : fmt::format(
                     "({}, {})", low,
                     format_real(real_value(bits >> (8 * size_of(element)), element), element));
  }
  const unsigned unused = 64 - 8 * std::min(width_of(type), 8U);
  const std::int64_t value = static_cast<std::int64_t>(bits << unused) >> unused;
  // Numbers this large are addresses.
  if (constexpr std::int64_t large = 1LL << 40; value > large || value < -large) {
    return fmt::format("{:#x}", bits);
  }
  return type_class(type) == TypeClass::Unsigned ? std::to_string(bits << unused >> unused)
                                                 : std::to_string(value);
}

}  // namespace ptxstep::ptx
