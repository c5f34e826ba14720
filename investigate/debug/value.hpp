#pragma once

#include <array>
#include <optional>
#include <string>

#include "base/element_type.hpp"
#include "ptx/debug/thread_view.hpp"

namespace ptxstep::debug {

/// The lengths of an array's dimensions after the first. Unused entries are zero.
using InnerExtents = std::array<std::uint32_t, 3>;

/// The result of evaluating an expression.
struct Value {
  enum class Kind : std::uint8_t {
    Number,
    Boolean,
    Pointer,
    Array,
    Element,    ///< A number in memory, which has not been read yet.
    Unwritten,  ///< A register not yet written, or a value computed from such a register.
  };

  Kind kind = Kind::Number;
  ElementType type = ElementType::I32;  ///< For a pointer or array, the element type.
  std::uint64_t bits = 0;               ///< A number's bits, or a generic address.
  std::uint64_t count = 1;              ///< An array's total number of elements.
  InnerExtents inner{};
  const Register* source = nullptr;  ///< Set if the value is simply a register.
  bool is_stored = false;            ///< Read from a register, parameter or memory.

  /// Truncates `bits` to the width of the type.
  static Value integer(ElementType type, std::uint64_t bits);
  static Value real(ElementType type, double number);
  static Value truth(bool is_true) { return {.kind = Kind::Boolean, .bits = is_true ? 1U : 0U}; }

  bool is_address() const { return kind == Kind::Pointer || kind == Kind::Array; }
  /// The number of elements between consecutive values of the first index.
  std::uint64_t stride() const;
};

/// Reads an Element from memory. Returns any other kind of value unchanged.
Value loaded(const Value& value, const ThreadView& thread);

// These take values that have been loaded, and throw InputError where C would not compile or would
// have no result.

bool is_true(const Value& value);
/// Returns the value as a 64-bit integer, sign-extended if its type is signed.
std::uint64_t whole_number(const Value& value);
Value converted(const Value& value, ElementType type);
Value apply_unary(char operation, const Value& value);
/// Applies any binary operator of C except `&&`, `||` and the assignments.
Value apply_binary(std::string_view operation, const Value& left, const Value& right);

/// Formats a value by its type if `format` is 0. Otherwise reinterprets its bits in one of gdb's
/// formats (x, d, u, o, t, c, f).
std::string format_number(const Value& value, char format);

/// Parses a type name of C or of a launch spec, ignoring qualifiers.
std::optional<ElementType> parse_c_type(std::string_view text);

}  // namespace ptxstep::debug
