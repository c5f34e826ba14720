#include "harness/data/element.hpp"

#include <charconv>
#include <cmath>
#include <limits>
#include <optional>

#include <fmt/format.h>

#include "base/text.hpp"

namespace ptxstep {
namespace {

static_assert(std::numeric_limits<long double>::digits >= 64, "it must hold any 64-bit integer");

std::uint64_t load_element_bits(ElementType type, ByteSpan bytes) {
  switch (size_of(type)) {
    case 1:
      return load<std::uint8_t>(bytes);
    case 2:
      return load<std::uint16_t>(bytes);
    case 4:
      return load<std::uint32_t>(bytes);
    default:
      return load<std::uint64_t>(bytes);
  }
}

std::int64_t load_signed_element(ElementType type, ByteSpan bytes) {
  const std::size_t unused_bits = 64 - 8 * size_of(type);
  return static_cast<std::int64_t>(load_element_bits(type, bytes) << unused_bits) >> unused_bits;
}

double decode_real_element(ElementType type, ByteSpan bytes) {
  if (class_of(type) == ElementClass::Signed) {
    return static_cast<double>(load_signed_element(type, bytes));
  }
  const std::uint64_t bits = load_element_bits(type, bytes);
  if (class_of(type) == ElementClass::Unsigned) {
    return static_cast<double>(bits);
  }
  if (type == ElementType::F64) {
    return std::bit_cast<double>(bits);
  }
  return decode_float(static_cast<std::uint32_t>(bits), float_format_of(type));
}

/// Parses the whole text as a `Real`. Hexadecimal needs a binary exponent, so that a bit pattern is
/// not mistaken for a value.
template <typename Real>
std::optional<Real> parse_real_text(std::string_view text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) {
    text.remove_prefix(1);
  }
  auto format = std::chars_format::general;
  if ((text.starts_with("0x") || text.starts_with("0X")) &&
      text.find_first_of("pP") != std::string_view::npos) {
    text.remove_prefix(2);
    format = std::chars_format::hex;
  }
  Real value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, format);
  if (error != std::errc{} || end != text.data() + text.size() || text.starts_with('-')) {
    return std::nullopt;
  }
  return negative ? -value : value;
}

/// Parses a real number with enough range and precision to check it against any element type.
std::optional<long double> parse_wide_number(std::string_view text) {
  const bool negative = text.starts_with('-');
  if (const auto whole = parse_unsigned(text.substr(negative ? 1 : 0))) {
    const auto value = static_cast<long double>(*whole);
    return negative ? -value : value;
  }
  const std::string lower = to_lower(text);
  if (lower == "true" || lower == "false") {
    return lower == "true" ? 1 : 0;
  }
  return parse_real_text<long double>(text);
}

long double require_wide_number(std::string_view text) {
  if (const auto value = parse_wide_number(text)) {
    return *value;
  }
  throw InputError("'{}' is not a number", excerpt(text));
}

void parse_integer_element(ElementType type, std::string_view text, MutableByteSpan out) {
  const long double value = require_wide_number(text);
  if (value != std::trunc(value)) {
    throw InputError("{} is not a whole number, as {} needs", excerpt(text), to_string(type));
  }
  const bool is_signed = class_of(type) == ElementClass::Signed;
  const std::uint64_t maximum = greatest_integer(type);
  const std::int64_t minimum = is_signed ? -static_cast<std::int64_t>(maximum) - 1 : 0;
  if (value < static_cast<long double>(minimum) || value > static_cast<long double>(maximum)) {
    throw InputError("{} is outside the range of {}, {} to {}", excerpt(text), to_string(type),
                     minimum, maximum);
  }
  const auto magnitude = static_cast<std::uint64_t>(std::fabs(value));
  encode_integer(type, value < 0 ? 0 - magnitude : magnitude, out);
}

void parse_real_element(ElementType type, std::string_view text, MutableByteSpan out) {
  // Reading an f32 by way of a double would round twice.
  std::optional<double> value;
  if (type == ElementType::F32) {
    value = parse_real_text<float>(text);
  } else {
    value = parse_real_text<double>(text);
  }
  bool overflows = false;
  if (!value) {
    const long double wide = require_wide_number(text);
    if (contains(to_lower(text), "0x")) {
      throw InputError("{} could be a value or its bits; write it in decimal", excerpt(text));
    }
    overflows = std::fabs(wide) > std::numeric_limits<double>::max();
    value = overflows ? 0 : static_cast<double>(wide);
  }
  encode_real(type, *value, out);
  const double stored = decode_real_element(type, out);
  if (overflows || (!std::isfinite(stored) && !std::isnan(*value) && stored != *value)) {
    throw InputError("{} is outside the range of {}", excerpt(text), to_string(type));
  }
}

struct ComplexText {
  std::string_view real = "0";
  std::string_view imaginary = "0";
};

ComplexText split_complex_text(std::string_view text) {
  if (text.starts_with('(') && text.ends_with(')')) {
    text = trim(text.substr(1, text.size() - 2));
  }
  if (!text.ends_with('i') && !text.ends_with('j')) {
    return {.real = text};
  }
  text.remove_suffix(1);
  for (std::size_t i = text.size(); i-- > 1;) {
    if ((text[i] == '+' || text[i] == '-') && !contains("eEpP", text.substr(i - 1, 1))) {
      return {.real = trim(text.substr(0, i)), .imaginary = text.substr(i)};
    }
  }
  return {.imaginary = text};
}

std::string format_narrow_float(double value, FloatFormat format) {
  std::string exact = fmt::format("{}", value);
  for (int decimals = 0; decimals < 5; ++decimals) {
    const auto rounded = parse_real_text<double>(fmt::format("{:.{}e}", value, decimals));
    if (encode_float(*rounded, format) == encode_float(value, format)) {
      const std::string brief = fmt::format("{}", *rounded);
      return brief.size() < exact.size() ? brief : exact;
    }
  }
  return exact;
}

}  // namespace

ElementType component_type(ElementType type) {
  if (class_of(type) != ElementClass::Complex) {
    return type;
  }
  return type == ElementType::C64 ? ElementType::F32 : ElementType::F64;
}

FloatFormat float_format_of(ElementType type) {
  switch (type) {
    case ElementType::F32:
      return f32_format;
    case ElementType::F16:
      return f16_format;
    case ElementType::BF16:
      return bf16_format;
    case ElementType::E4M3:
      return e4m3_format;
    case ElementType::E5M2:
      return e5m2_format;
    default:
      throw InternalError("{} is not a narrow floating-point type", to_string(type));
  }
}

std::uint64_t greatest_integer(ElementType type) {
  const std::size_t sign_bits = class_of(type) == ElementClass::Signed ? 1 : 0;
  return std::numeric_limits<std::uint64_t>::max() >> (64 - 8 * size_of(type) + sign_bits);
}

std::uint64_t decode_integer(ElementType type, ByteSpan bytes) {
  return class_of(type) == ElementClass::Signed
             ? static_cast<std::uint64_t>(load_signed_element(type, bytes))
             : load_element_bits(type, bytes);
}

std::complex<double> decode_element(ElementType type, ByteSpan bytes) {
  const ElementType part = component_type(type);
  return {decode_real_element(part, bytes),
          part == type ? 0 : decode_real_element(part, bytes.subspan(size_of(part)))};
}

void encode_integer(ElementType type, std::uint64_t value, MutableByteSpan out) {
  if (out.size() < size_of(type)) {
    throw InternalError("no room for an element of {}", to_string(type));
  }
  std::memcpy(out.data(), &value, size_of(type));
}

void encode_real(ElementType type, double value, MutableByteSpan out) {
  if (type == ElementType::F64) {
    store(out, 0, value);
    return;
  }
  if (type == ElementType::F32) {
    store(out, 0, static_cast<float>(value));
    return;
  }
  const FloatFormat format = float_format_of(type);
  std::uint32_t bits = encode_float(value, format);
  if (std::isnan(value) && format.has_infinity) {
    // The quiet NaN of C and NumPy, rather than the GPU's pattern of all ones.
    bits = (largest_finite_bits(format) + 1) | (1U << (format.fraction_bits - 1));
  }
  encode_integer(type, bits, out);
}

std::string format_element(ElementType type, ByteSpan bytes) {
  if (class_of(type) == ElementClass::Signed) {
    return fmt::to_string(load_signed_element(type, bytes));
  }
  if (class_of(type) == ElementClass::Unsigned) {
    return fmt::to_string(load_element_bits(type, bytes));
  }
  if (const ElementType part = component_type(type); part != type) {
    const std::string imaginary = format_element(part, bytes.subspan(size_of(part)));
    return fmt::format("{}{}{}i", format_element(part, bytes),
                       imaginary.starts_with('-') ? "" : "+", imaginary);
  }
  const double value = decode_real_element(type, bytes);
  if (std::isnan(value)) {
    return "nan";
  }
  if (type == ElementType::F32) {
    return fmt::format("{}", load<float>(bytes));
  }
  if (type == ElementType::F64 || std::isinf(value)) {
    return fmt::format("{}", value);
  }
  return format_narrow_float(value, float_format_of(type));
}

std::string format_element_bits(ElementType type, ByteSpan bytes) {
  if (const ElementType part = component_type(type); part != type) {
    return fmt::format("{},{}", format_element_bits(part, bytes),
                       format_element_bits(part, bytes.subspan(size_of(part))));
  }
  return fmt::format("0x{:0{}x}", load_element_bits(type, bytes), 2 * size_of(type));
}

void parse_element(ElementType type, std::string_view text, MutableByteSpan out) {
  text = trim(text);
  if (is_integer(type)) {
    parse_integer_element(type, text, out);
  } else if (const ElementType part = component_type(type); part != type) {
    if (!is_number_text(text)) {
      throw InputError("'{}' is not a complex number, such as 1+2i", excerpt(text));
    }
    const ComplexText parts = split_complex_text(text);
    parse_real_element(part, parts.real, out);
    parse_real_element(part, parts.imaginary, out.subspan(size_of(part)));
  } else {
    parse_real_element(type, text, out);
  }
}

bool is_number_text(std::string_view text) {
  const auto is_real = [](std::string_view part) {
    return parse_real_text<double>(part) || parse_wide_number(part);
  };
  const ComplexText parts = split_complex_text(trim(text));
  return is_real(parts.real) && is_real(parts.imaginary);
}

}  // namespace ptxstep
