#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "ptx/syntax/lexer.hpp"
#include "ptx/syntax/module.hpp"

namespace ptxstep::ptx {

/// The value of a constant expression.
struct Constant {
  Operand::Kind kind = Operand::Kind::Integer;  ///< Integer, Float32 or Float64.
  std::uint64_t bits = 0;
  bool is_unsigned = false;
};

Constant parse_constant(Lexer& lexer);
/// These parse the rest of an expression whose first term, or leading `-` or `!`, is already read.
Constant parse_constant_after(Lexer& lexer, const Constant& first);
Constant parse_constant_after(Lexer& lexer, std::string_view unary_operator);
/// One number, with no operators.
Constant parse_literal(Lexer& lexer);

std::uint64_t parse_integer(Lexer& lexer);
/// An integer literal that is at most `limit`. `what` names it for the error.
std::uint64_t parse_count(Lexer& lexer, std::string_view what, std::uint64_t limit = UINT32_MAX);
/// Parses an offset such as `+4` or `-4` after a name. Returns zero if there is none.
std::uint64_t parse_offset(Lexer& lexer);

/// Returns the constant's bits as a value of `type`, or nothing if it cannot have that type.
std::optional<std::uint64_t> constant_bits(const Constant& constant, Type type);

}  // namespace ptxstep::ptx
