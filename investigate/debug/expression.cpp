#include "investigate/debug/expression.hpp"

#include <cctype>
#include <charconv>
#include <cmath>

#include "base/text.hpp"
#include "ptx/exec/program/address_space.hpp"

namespace ptxstep::debug {
namespace {

struct BinaryOperator {
  std::string_view text;
  int precedence = 0;
};

/// Longer operators come first, so that "<<" is not read as "<".
constexpr auto binary_operators = std::to_array<BinaryOperator>({{"||", 1},
                                                                 {"&&", 2},
                                                                 {"==", 6},
                                                                 {"!=", 6},
                                                                 {"<=", 7},
                                                                 {">=", 7},
                                                                 {"<<", 8},
                                                                 {">>", 8},
                                                                 {"|", 3},
                                                                 {"^", 4},
                                                                 {"&", 5},
                                                                 {"<", 7},
                                                                 {">", 7},
                                                                 {"@", 9},
                                                                 {"+", 10},
                                                                 {"-", 10},
                                                                 {"*", 11},
                                                                 {"/", 11},
                                                                 {"%", 11}});

bool is_word_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '$' || c == '.';
}

Value element_of(const Value& base, const Value& index, const Names& names, const Scope& scope) {
  if (base.kind == Value::Kind::Unwritten || index.kind == Value::Kind::Unwritten) {
    return {.kind = Value::Kind::Unwritten};
  }
  if (!base.is_address() && base.is_stored && base.source == nullptr && size_of(base.type) != 8) {
    throw InputError(
        "that is a number, not an array; if the shape is not known, give only one index");
  }
  Value element =
      apply_binary("+", base.is_address() ? base : names.pointer_to(whole_number(base)), index);
  scope.depends_on_lane |= ptx::space_at(element.bits) == ptx::Space::Local;
  element.kind = element.inner[0] != 0 ? Value::Kind::Array : Value::Kind::Element;
  element.count = element.stride();
  element.inner = {element.inner[1], element.inner[2], 0};
  return element;
}

Value address_of(Value value) {
  if (value.kind != Value::Kind::Element && value.kind != Value::Kind::Array) {
    throw InputError("only what is in memory has an address");
  }
  return {.kind = Value::Kind::Pointer, .type = value.type, .bits = value.bits};
}

Value repeated(const Value& first, const Value& count) {
  const std::uint64_t length = whole_number(count);
  if (first.kind != Value::Kind::Element || length == 0 || length > UINT32_MAX) {
    throw InputError("@ takes an element in memory and a count, as in x[8]@4");
  }
  return {.kind = Value::Kind::Array, .type = first.type, .bits = first.bits, .count = length};
}

Expression combined(std::string_view operation, Expression left, Expression right) {
  if (operation == "@") {
    return [left = std::move(left), right = std::move(right)](const Scope& scope) {
      return repeated(left(scope), evaluate(right, scope));
    };
  }
  if (operation == "&&" || operation == "||") {
    return [decisive = operation == "||", left = std::move(left),
            right = std::move(right)](const Scope& scope) {
      bool is_known = true;
      for (const Expression* side : {&left, &right}) {
        const Value value = evaluate(*side, scope);
        if (value.kind != Value::Kind::Unwritten && is_true(value) == decisive) {
          return Value::truth(decisive);
        }
        is_known = is_known && value.kind != Value::Kind::Unwritten;
      }
      return is_known ? Value::truth(!decisive) : Value{.kind = Value::Kind::Unwritten};
    };
  }
  return [operation, left = std::move(left), right = std::move(right)](const Scope& scope) {
    const Value first = evaluate(left, scope);
    return apply_binary(operation, first, evaluate(right, scope));
  };
}

std::optional<Value> parse_integer_literal(std::string_view word) {
  const std::string_view digits = word.substr(0, word.find_last_not_of("ul") + 1);
  const std::string_view suffix = word.substr(digits.size());
  const auto number = parse_unsigned(digits);
  if (!number) {
    return std::nullopt;
  }
  const bool is_unsigned = contains(suffix, "u");
  if (!contains(suffix, "l") && *number <= INT32_MAX && !is_unsigned) {
    return Value::integer(ElementType::I32, *number);
  }
  if (!contains(suffix, "l") && *number <= UINT32_MAX && (is_unsigned || word.starts_with("0x"))) {
    return Value::integer(ElementType::U32, *number);
  }
  return Value::integer(is_unsigned || *number > INT64_MAX ? ElementType::U64 : ElementType::I64,
                        *number);
}

Value parse_literal(std::string_view word) {
  // PTX writes a float as its bits in hexadecimal, after 0f or 0d.
  const bool is_single = word.starts_with("0f") && word.size() == 10;
  if (is_single || (word.starts_with("0d") && word.size() == 18)) {
    if (const auto bits = parse_unsigned("0x" + std::string(word.substr(2)))) {
      return {.type = is_single ? ElementType::F32 : ElementType::F64, .bits = *bits};
    }
  }
  if (const auto integer = parse_integer_literal(word)) {
    return *integer;
  }
  const std::string digits(word.substr(0, word.size() - (word.ends_with('f') ? 1 : 0)));
  const char* const end = digits.data() + digits.size();
  double number = 0;
  if (const auto read = std::from_chars(digits.data(), end, number);
      read.ec != std::errc{} || read.ptr != end) {
    throw InputError("'{}' is not a number", word);
  }
  return Value::real(word.ends_with('f') ? ElementType::F32 : ElementType::F64, number);
}

Value call_function(std::string_view name, const Value& argument) {
  const Value real = converted(argument, ElementType::F64);
  if (real.kind == Value::Kind::Unwritten) {
    return real;
  }
  const auto number = std::bit_cast<double>(real.bits);
  if (name.ends_with("abs")) {
    return apply_unary(std::signbit(number) ? '-' : '+', argument);
  }
  if (name == "isfinite") {
    return Value::truth(std::isfinite(number));
  }
  return Value::truth(name == "isnan" ? std::isnan(number) : std::isinf(number));
}

class ExpressionParser {
 public:
  ExpressionParser(std::string_view text, const Names& names) : rest_(trim(text)), names_(names) {}

  Expression parse() {
    // The length limit also bounds the depth of recursion.
    if (constexpr std::size_t longest = 1000; rest_.size() > longest) {
      throw InputError("an expression may have at most {} characters", longest);
    }
    Expression whole = conditional();
    if (rest_.starts_with('=')) {
      throw InputError("a replay cannot be changed: to compare, use ==");
    }
    if (!rest_.empty()) {
      fail_expecting("an operator");
    }
    return whole;
  }

 private:
  [[noreturn]] void fail_expecting(std::string_view what) const {
    throw InputError("expected {} {}", what,
                     rest_.empty() ? "at the end" : fmt::format("at '{}'", excerpt(rest_)));
  }

  std::string_view take(std::size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_ = trim(rest_.substr(taken.size()));
    return taken;
  }

  bool accept(std::string_view token) {
    return rest_.starts_with(token) && !take(token.size()).empty();
  }

  void expect(std::string_view token) {
    if (!accept(token)) {
      fail_expecting(fmt::format("'{}'", token));
    }
  }

  Expression conditional() {
    Expression test = binary(1);
    if (!accept("?")) {
      return test;
    }
    Expression yes = conditional();
    expect(":");
    return [test = std::move(test), yes = std::move(yes), no = conditional()](const Scope& scope) {
      const Value choice = evaluate(test, scope);
      if (choice.kind == Value::Kind::Unwritten) {
        return Value{.kind = Value::Kind::Unwritten};
      }
      return is_true(choice) ? yes(scope) : no(scope);
    };
  }

  Expression binary(int min_precedence) {
    Expression left = unary();
    for (;;) {
      const auto* const next = std::ranges::find_if(
          binary_operators, [&](const auto& each) { return rest_.starts_with(each.text); });
      if (next == binary_operators.end() || next->precedence < min_precedence) {
        return left;
      }
      take(next->text.size());
      left = combined(next->text, std::move(left), binary(next->precedence + 1));
    }
  }

  Expression unary() {
    if (accept("*")) {
      return indexed(unary(), constant({}));
    }
    if (accept("&")) {
      return [operand = unary()](const Scope& scope) { return address_of(operand(scope)); };
    }
    if (!rest_.empty() && contains("+-!~", rest_.substr(0, 1))) {
      const char operation = take(1)[0];
      return [operation, operand = unary()](const Scope& scope) {
        return apply_unary(operation, evaluate(operand, scope));
      };
    }
    if (Expression converted = cast()) {
      return converted;
    }
    Expression value = primary();
    while (accept("[")) {
      value = indexed(std::move(value), conditional());
      expect("]");
    }
    return value;
  }

  Expression indexed(Expression base, Expression index) const {
    return [base = std::move(base), index = std::move(index), &names = names_](const Scope& scope) {
      const Value first = evaluate(base, scope);
      return element_of(first, evaluate(index, scope), names, scope);
    };
  }

  /// Parses a cast such as `(int*)` or cuda-gdb's `(@shared float*)`. Null if no cast is next.
  Expression cast() {
    const std::size_t close = rest_.find(')');
    if (!rest_.starts_with('(') || close == std::string_view::npos) {
      return nullptr;
    }
    std::string_view inside = trim(rest_.substr(1, close - 1));
    std::uint64_t window = 0;
    if (inside.starts_with('@')) {
      const std::string_view space = inside.substr(1, inside.find(' ') - 1);
      window = ptx::window_of(ptx::parse_space(space).value_or(ptx::Space::Global));
      inside.remove_prefix(space.size() + 1);
    }
    const bool is_pointer = inside.ends_with('*');
    const auto type = parse_c_type(inside.substr(0, inside.size() - (is_pointer ? 1 : 0)));
    if (!type) {
      return nullptr;
    }
    take(close + 1);
    return [is_pointer, window, type, operand = unary(), &names = names_](const Scope& scope) {
      const Value value = evaluate(operand, scope);
      if (!is_pointer || value.kind == Value::Kind::Unwritten) {
        return converted(value, *type);
      }
      const std::uint64_t address = whole_number(value);
      return Value{.kind = Value::Kind::Pointer,
                   .type = *type,
                   .bits = window != 0 ? window | address : names.pointer_to(address).bits};
    };
  }

  Expression primary() {
    if (accept("(")) {
      Expression inner = conditional();
      expect(")");
      return inner;
    }
    if (accept("'")) {
      Expression named = names_.find(take(rest_.find('\'')));
      expect("'");
      return named;
    }
    const std::size_t sigil = rest_.starts_with('%') ? 1 : 0;
    if (rest_.size() == sigil || !is_word_character(rest_[sigil])) {
      fail_expecting("a value");
    }
    const bool is_number = contains(".0123456789", rest_.substr(0, 1));
    const auto is_exponents_sign = [&](std::size_t at) {
      return is_number && (rest_[at] == '-' || rest_[at] == '+') && !rest_.starts_with("0x") &&
             (rest_[at - 1] == 'e' || rest_[at - 1] == 'E');
    };
    std::size_t end = 1;
    while (end < rest_.size() && (is_word_character(rest_[end]) || is_exponents_sign(end))) {
      ++end;
    }
    const std::string word(take(end));
    if (is_number) {
      return constant(parse_literal(to_lower(word)));
    }
    if (is_among(word, {"isnan", "isinf", "isfinite", "abs", "fabs"}) && rest_.starts_with('(')) {
      return [word, argument = primary()](const Scope& scope) {
        return call_function(word, evaluate(argument, scope));
      };
    }
    return names_.find(word);
  }

  std::string_view rest_;
  const Names& names_;
};

}  // namespace

Expression parse_expression(std::string_view text, const Names& names) {
  return ExpressionParser(text, names).parse();
}

}  // namespace ptxstep::debug
