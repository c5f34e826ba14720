#pragma once

#include <array>
#include <optional>
#include <string>

#include "base/element_type.hpp"
#include "ptx/debug/thread_view.hpp"

namespace ptxstep::debug {

/// The lengths of an array's dimensions after the first. Those that it lacks are zero.
using InnerExtents = std::array<std::uint32_t, 3>;

/// What an expression gives.
struct Value {
  enum class Kind : std::uint8_t {
    Number,
    Truth,
    Pointer,
    Array,
    Element,    ///< A number in memory, which has not been read yet.
    Unwritten,  ///< A register that holds nothing yet, or anything worked out from one.
  };

  Kind kind = Kind::Number;
  ElementType type = ElementType::I32;  ///< For a pointer or an array, that of the elements.
  std::uint64_t bits = 0;               ///< Of a number; otherwise a generic address.
  std::uint64_t count = 1;              ///< All of an array's elements.
  InnerExtents inner{};
  const Register* source = nullptr;  ///< If it is a register as it stands.
  bool is_stored = false;            ///< Its bits are a register's, a parameter's or memory's.

  /// Keeps as many bits as the type has.
  static Value integer(ElementType type, std::uint64_t bits);
  static Value real(ElementType type, double number);
  static Value truth(bool is_true) { return {.kind = Kind::Truth, .bits = is_true ? 1U : 0U}; }

  bool is_address() const { return kind == Kind::Pointer || kind == Kind::Array; }
  /// The elements that one step of its first index passes.
  std::uint64_t stride() const;
};

/// Reads an element. Anything else is left as it is.
Value loaded(const Value& value, const ThreadView& thread);

// These take values that have been loaded, and throw InputError where C would not compile or would
// have no result.

bool is_true(const Value& value);
/// Extended by its sign, if it has one.
std::uint64_t whole_number(const Value& value);
Value converted(const Value& value, ElementType type);
Value apply_unary(char operation, const Value& value);
/// Any of C's but `&&`, `||` and the assignments.
Value apply_binary(std::string_view operation, const Value& left, const Value& right);

/// In one of gdb's formats (x, d, u, o, t, c, f), which read the same bits another way, or with no
/// format as its type says.
std::string format_number(const Value& value, char format);

/// C's names and the launch spec's, with any qualifiers.
std::optional<ElementType> parse_c_type(std::string_view text);

}  // namespace ptxstep::debug
