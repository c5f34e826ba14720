#include "ptx/syntax/constant.hpp"

#include <array>
#include <bit>
#include <charconv>
#include <compare>

#include "base/small_float.hpp"

namespace ptxstep::ptx {
namespace {

bool is_integral(const Constant& value) { return value.kind == Operand::Kind::Integer; }
Constant truth(bool value) { return {.bits = value ? 1U : 0U}; }
Constant real(double value) {
  return {Operand::Kind::Float64, std::bit_cast<std::uint64_t>(value)};
}

double as_real(const Constant& value) {
  if (value.kind == Operand::Kind::Float32) {
    return std::bit_cast<float>(static_cast<std::uint32_t>(value.bits));
  }
  if (value.kind == Operand::Kind::Float64) {
    return std::bit_cast<double>(value.bits);
  }
  return value.is_unsigned ? static_cast<double>(value.bits)
                           : static_cast<double>(static_cast<std::int64_t>(value.bits));
}

template <typename T, typename Base>
std::optional<T> whole_number(std::string_view text, Base base) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value)
                                                                  : std::nullopt;
}

std::optional<Constant> literal_value(std::string_view text) {
  const char prefix = text.size() > 1 && text[0] == '0' ? static_cast<char>(text[1] | 0x20) : '\0';
  if (prefix == 'f' || prefix == 'd') {
    const auto bits = whole_number<std::uint64_t>(text.substr(2), 16);
    if (!bits || text.size() != (prefix == 'f' ? 10U : 18U)) {
      return std::nullopt;
    }
    return Constant{prefix == 'f' ? Operand::Kind::Float32 : Operand::Kind::Float64, *bits};
  }
  if (prefix != 'x' && text.find_first_of(".eE") != std::string_view::npos) {
    const auto value = whole_number<double>(text, std::chars_format::general);
    return value ? std::optional(real(*value)) : std::nullopt;
  }
  const bool has_suffix = text.ends_with('U');
  text.remove_suffix(has_suffix ? 1 : 0);
  int base = text[0] == '0' ? 8 : 10;
  if (prefix == 'x' || prefix == 'b') {
    base = prefix == 'x' ? 16 : 2;
    text.remove_prefix(2);
  }
  const auto bits = whole_number<std::uint64_t>(text, base);
  if (!bits) {
    return std::nullopt;
  }
  return Constant{.bits = *bits, .is_unsigned = has_suffix || *bits > INT64_MAX};
}

/// Returns the precedence as in C, or zero for a token that is not a binary operator.
int precedence_of(const Token& token) {
  static constexpr std::array<std::pair<std::string_view, int>, 18> operators{{{"||", 1},
                                                                               {"&&", 2},
                                                                               {"|", 3},
                                                                               {"^", 4},
                                                                               {"&", 5},
                                                                               {"==", 6},
                                                                               {"!=", 6},
                                                                               {"<", 7},
                                                                               {">", 7},
                                                                               {"<=", 7},
                                                                               {">=", 7},
                                                                               {"<<", 8},
                                                                               {">>", 8},
                                                                               {"+", 9},
                                                                               {"-", 9},
                                                                               {"*", 10},
                                                                               {"/", 10},
                                                                               {"%", 10}}};
  if (token.kind != TokenKind::Punctuation || token.text == "," || token.text == ";") {
    return 0;
  }
  for (const auto& [text, precedence] : operators) {
    if (text == token.text) {
      return precedence;
    }
  }
  return 0;
}

std::optional<Constant> compare_constants(std::string_view op, std::partial_ordering order) {
  if (op == "==" || op == "!=") {
    return truth(std::is_eq(order) == (op == "=="));
  }
  if (op == "<" || op == "<=") {
    return truth(op == "<" ? std::is_lt(order) : std::is_lteq(order));
  }
  if (op == ">" || op == ">=") {
    return truth(op == ">" ? std::is_gt(order) : std::is_gteq(order));
  }
  return std::nullopt;
}

std::optional<Constant> combine_reals(std::string_view op, double a, double b) {
  switch (op[0]) {
    case '+':
      return real(a + b);
    case '-':
      return real(a - b);
    case '*':
      return real(a * b);
    case '/':
      return real(a / b);
    default:
      return compare_constants(op, a <=> b);
  }
}

std::optional<Constant> divide_constants(char op, const Constant& a, const Constant& b) {
  if (b.bits == 0) {
    return std::nullopt;
  }
  if (op == '%' || a.is_unsigned || b.is_unsigned) {
    return Constant{.bits = op == '%' ? a.bits % b.bits : a.bits / b.bits,
                    .is_unsigned = op == '/'};
  }
  const auto divisor = static_cast<std::int64_t>(b.bits);
  if (divisor == -1) {
    return Constant{.bits = 0 - a.bits};
  }
  return Constant{.bits = static_cast<std::uint64_t>(static_cast<std::int64_t>(a.bits) / divisor)};
}

std::optional<Constant> combine_integers(std::string_view op, const Constant& a,
                                         const Constant& b) {
  const bool is_unsigned = a.is_unsigned || b.is_unsigned;
  const auto signed_a = static_cast<std::int64_t>(a.bits);
  const auto result = [&](std::uint64_t bits) {
    return Constant{.bits = bits, .is_unsigned = is_unsigned};
  };
  if (op == "&&" || op == "||") {
    return truth(op == "&&" ? a.bits != 0 && b.bits != 0 : (a.bits | b.bits) != 0);
  }
  if (op == "<<" || op == ">>") {
    const std::uint64_t count = b.bits % 64;
    const auto right =
        a.is_unsigned ? a.bits >> count : static_cast<std::uint64_t>(signed_a >> count);
    return Constant{.bits = op == "<<" ? a.bits << count : right, .is_unsigned = a.is_unsigned};
  }
  switch (op[0]) {
    case '+':
      return result(a.bits + b.bits);
    case '-':
      return result(a.bits - b.bits);
    case '*':
      return result(a.bits * b.bits);
    case '&':
      return result(a.bits & b.bits);
    case '|':
      return result(a.bits | b.bits);
    case '^':
      return result(a.bits ^ b.bits);
    case '/':
    case '%':
      return divide_constants(op[0], a, b);
    default:
      return compare_constants(
          op, is_unsigned ? a.bits <=> b.bits : signed_a <=> static_cast<std::int64_t>(b.bits));
  }
}

Constant parse_expression(Lexer& lexer, int depth);
Constant parse_term(Lexer& lexer, int depth);

Constant parse_unary(Lexer& lexer, std::string_view op, int depth) {
  Constant value = parse_term(lexer, depth + 1);
  if (op == "+") {
    return value;
  }
  if (op == "-") {
    const std::uint64_t sign = value.kind == Operand::Kind::Float32 ? 1ULL << 31 : 1ULL << 63;
    value.bits = is_integral(value) ? 0 - value.bits : value.bits ^ sign;
    return value;
  }
  if (!is_integral(value)) {
    lexer.fail(fmt::format("'{}' needs an integer", op));
  }
  return op == "!" ? truth(value.bits == 0) : Constant{.bits = ~value.bits, .is_unsigned = true};
}

Constant parse_term(Lexer& lexer, int depth) {
  lexer.check_depth(depth);
  if (lexer.at(TokenKind::Number)) {
    return parse_literal(lexer);
  }
  if (lexer.accept("WARP_SZ")) {
    return {.bits = 32};
  }
  if (lexer.at("-") || lexer.at("+") || lexer.at("!") || lexer.at("~")) {
    return parse_unary(lexer, lexer.next().text, depth);
  }
  if (!lexer.accept("(")) {
    lexer.fail_expected("a value");
  }
  if (lexer.at(".u64") || lexer.at(".s64")) {
    const bool to_unsigned = lexer.next().text == ".u64";
    lexer.expect(")");
    Constant value = parse_term(lexer, depth + 1);
    value.is_unsigned = to_unsigned;
    return value;
  }
  const Constant value = parse_expression(lexer, depth + 1);
  lexer.expect(")");
  return value;
}

Constant parse_binary(Lexer& lexer, Constant left, int min_precedence, int depth) {
  for (int level = precedence_of(lexer.peek()); level >= min_precedence;
       level = precedence_of(lexer.peek())) {
    const Token op = lexer.next();
    const Constant right = parse_binary(lexer, parse_term(lexer, depth + 1), level + 1, depth + 1);
    const auto result = is_integral(left) && is_integral(right)
                            ? combine_integers(op.text, left, right)
                            : combine_reals(op.text, as_real(left), as_real(right));
    if (!result) {
      lexer.fail_at(op.line, fmt::format("'{}' is not defined for these constants", op.text));
    }
    left = *result;
  }
  return left;
}

Constant parse_conditional(Lexer& lexer, const Constant& first, int depth) {
  const Constant condition = parse_binary(lexer, first, 1, depth);
  if (!lexer.accept("?")) {
    return condition;
  }
  const Constant if_true = parse_expression(lexer, depth + 1);
  lexer.expect(":");
  const Constant if_false = parse_expression(lexer, depth + 1);
  return condition.bits != 0 ? if_true : if_false;
}

Constant parse_expression(Lexer& lexer, int depth) {
  return parse_conditional(lexer, parse_term(lexer, depth), depth);
}

}  // namespace

Constant parse_constant(Lexer& lexer) { return parse_expression(lexer, 0); }

Constant parse_constant_after(Lexer& lexer, const Constant& first) {
  return parse_conditional(lexer, first, 0);
}

Constant parse_constant_after(Lexer& lexer, std::string_view unary_operator) {
  return parse_constant_after(lexer, parse_unary(lexer, unary_operator, 0));
}

Constant parse_literal(Lexer& lexer) {
  const auto value = lexer.at(TokenKind::Number) ? literal_value(lexer.peek().text) : std::nullopt;
  if (!value) {
    lexer.fail_expected("a number");
  }
  lexer.next();
  return *value;
}

std::uint64_t parse_integer(Lexer& lexer) {
  const Constant value = parse_constant(lexer);
  if (!is_integral(value)) {
    lexer.fail("expected an integer, found a floating-point number");
  }
  return value.bits;
}

std::uint64_t parse_count(Lexer& lexer, std::string_view what, std::uint64_t limit) {
  const std::uint32_t line = lexer.peek().line;
  const Constant value = parse_literal(lexer);
  if (!is_integral(value) || value.bits > limit) {
    lexer.fail_at(line, fmt::format("{} must be an integer of at most {}", what, limit));
  }
  return value.bits;
}

std::uint64_t parse_offset(Lexer& lexer) {
  return lexer.at("+") || lexer.at("-") ? parse_integer(lexer) : 0;
}

std::optional<std::uint64_t> constant_bits(const Constant& constant, Type type) {
  const bool is_single = constant.kind == Operand::Kind::Float32;
  if (type == Type::F64 || (type == Type::B64 && !is_integral(constant))) {
    return constant.kind == Operand::Kind::Float64 ? constant.bits : real(as_real(constant)).bits;
  }
  if (type == Type::F32 || (type == Type::B32 && !is_integral(constant))) {
    return is_single ? constant.bits : encode_float(as_real(constant), f32_format);
  }
  if (!is_integral(constant) || is_float(type)) {
    return std::nullopt;
  }
  return constant.bits;
}

}  // namespace ptxstep::ptx
