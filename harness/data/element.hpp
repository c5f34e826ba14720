#pragma once

#include <complex>
#include <string>
#include <string_view>

#include "base/bytes.hpp"
#include "base/element_type.hpp"
#include "base/small_float.hpp"

// Single elements as text and as numbers. Each function uses the first size_of(type) bytes.

namespace ptxstep {

/// The shortest text that reads back to the same value: "0.1", "-0", "inf", "nan", "1+2i".
std::string format_element(ElementType type, ByteSpan bytes);

/// The bits in hexadecimal, such as "0x3f800000". A complex element's two parts are joined by ",".
std::string format_element_bits(ElementType type, ByteSpan bytes);

/// Reads what format_element writes, and C's and Python's spellings. Floating-point values are
/// rounded to nearest. Throws InputError, with no location, if the text is not a value of the type.
void parse_element(ElementType type, std::string_view text, MutableByteSpan out);

/// Whether the text is a number of any type.
bool is_number_text(std::string_view text);

/// Exact, except for 64-bit integers beyond 2^53.
std::complex<double> decode_element(ElementType type, ByteSpan bytes);

/// Returns an integer element in 64 bits, sign-extended if its type is signed.
std::uint64_t decode_integer(ElementType type, ByteSpan bytes);
/// Keeps the low bits of `value`.
void encode_integer(ElementType type, std::uint64_t value, MutableByteSpan out);
std::uint64_t greatest_integer(ElementType type);

/// Rounds to nearest. `type` is a real floating-point type.
void encode_real(ElementType type, double value, MutableByteSpan out);

/// Returns the type of a complex type's two parts, or any other type unchanged.
ElementType component_type(ElementType type);

/// The layout of a floating-point type narrower than f64.
FloatFormat float_format_of(ElementType type);

}  // namespace ptxstep
