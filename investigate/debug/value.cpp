#include "investigate/debug/value.hpp"

#include <bit>
#include <cmath>

#include "base/text.hpp"
#include "harness/data/element.hpp"
#include "ptx/ir/value_text.hpp"

namespace ptxstep::debug {
namespace {

ByteSpan bytes_in(const Value& value) { return std::as_bytes(std::span(&value.bits, 1)); }

std::uint64_t sign_extended(std::uint64_t bits, std::size_t size) {
  const auto unused = static_cast<unsigned>(64 - 8 * size);
  return static_cast<std::uint64_t>(static_cast<std::int64_t>(bits << unused) >> unused);
}

bool is_real(const Value& value) { return !value.is_address() && !is_integer(value.type); }

double real_number(const Value& value) {
  if (class_of(value.type) == ElementClass::Complex) {
    throw InputError("complex numbers can be printed, but not calculated with");
  }
  return decode_element(value.type, bytes_in(value)).real();
}

ElementType promoted(ElementType type) {
  if (size_of(type) >= 4) {
    return type;
  }
  return is_integer(type) ? ElementType::I32 : ElementType::F32;
}

/// C's usual arithmetic conversions.
ElementType common_type(ElementType left, ElementType right) {
  for (const ElementType type :
       {ElementType::F64, ElementType::F32, ElementType::U64, ElementType::I64, ElementType::U32}) {
    if (promoted(left) == type || promoted(right) == type) {
      return type;
    }
  }
  return ElementType::I32;
}

template <typename T>
std::optional<Value> compared(std::string_view operation, T a, T b) {
  if (operation == "==" || operation == "!=") {
    return Value::truth((a == b) == (operation == "=="));
  }
  if (operation == "<" || operation == ">") {
    return Value::truth(operation == "<" ? a < b : a > b);
  }
  if (operation == "<=" || operation == ">=") {
    return Value::truth(operation == "<=" ? a <= b : a >= b);
  }
  return std::nullopt;
}

Value real_result(std::string_view operation, ElementType type, double a, double b) {
  if (const auto truth = compared(operation, a, b)) {
    return *truth;
  }
  switch (operation[0]) {
    case '+':
      return Value::real(type, a + b);
    case '-':
      return Value::real(type, a - b);
    case '*':
      return Value::real(type, a * b);
    case '/':
      return Value::real(type, a / b);
    default:
      throw InputError("{} needs whole numbers", operation);
  }
}

std::uint64_t divided(bool is_remainder, bool is_signed, std::uint64_t a, std::uint64_t b) {
  if (b == 0) {
    throw InputError("division by zero");
  }
  if (!is_signed) {
    return is_remainder ? a % b : a / b;
  }
  if (b == UINT64_MAX) {
    return is_remainder ? 0 : 0 - a;
  }
  const auto x = static_cast<std::int64_t>(a);
  const auto y = static_cast<std::int64_t>(b);
  return static_cast<std::uint64_t>(is_remainder ? x % y : x / y);
}

Value integer_result(std::string_view operation, ElementType type, std::uint64_t a,
                     std::uint64_t b) {
  const bool is_signed = class_of(type) == ElementClass::Signed;
  const std::uint64_t bias = is_signed ? 1ULL << 63 : 0;
  if (const auto truth = compared(operation, a + bias, b + bias)) {
    return *truth;
  }
  switch (operation[0]) {
    case '+':
      return Value::integer(type, a + b);
    case '-':
      return Value::integer(type, a - b);
    case '*':
      return Value::integer(type, a * b);
    case '&':
      return Value::integer(type, a & b);
    case '|':
      return Value::integer(type, a | b);
    case '^':
      return Value::integer(type, a ^ b);
    case '<':
      return Value::integer(type, b < 64 ? a << b : 0);
    case '>':
      b = std::min<std::uint64_t>(b, 63);
      return Value::integer(
          type, is_signed ? static_cast<std::uint64_t>(static_cast<std::int64_t>(a) >> b) : a >> b);
    default:
      return Value::integer(type, divided(operation == "%", is_signed, a, b));
  }
}

Value address_result(std::string_view operation, const Value& left, const Value& right) {
  if (const auto truth = compared(operation, whole_number(left), whole_number(right))) {
    return *truth;
  }
  const Value& pointer = left.is_address() ? left : right;
  const Value& other = left.is_address() ? right : left;
  const std::uint64_t step = pointer.stride() * size_of(pointer.type);
  if (operation == "-" && left.is_address() && right.is_address()) {
    return Value::integer(ElementType::I64, divided(false, true, left.bits - right.bits, step));
  }
  if (other.is_address() || (operation != "+" && (operation != "-" || !left.is_address()))) {
    throw InputError("{} does not take an address there: cast it to u64", operation);
  }
  const std::uint64_t distance = whole_number(other) * step;
  return {.kind = Value::Kind::Pointer,
          .type = pointer.type,
          .bits = operation == "+" ? pointer.bits + distance : pointer.bits - distance,
          .inner = pointer.inner};
}

std::string format_as_float(const Value& value) {
  if (!is_integer(value.type) || !value.is_stored || size_of(value.type) == 1) {
    return format_element(value.type, bytes_in(value));
  }
  constexpr std::array by_size{ElementType::F16, ElementType::F32, ElementType::F64};
  return format_element(by_size.at(size_of(value.type) / 4), bytes_in(value));
}

}  // namespace

Value Value::integer(ElementType type, std::uint64_t bits) {
  return {.type = type, .bits = bits & (UINT64_MAX >> (64 - 8 * size_of(type)))};
}

Value Value::real(ElementType type, double number) {
  Value value{.type = type};
  encode_real(type, number, std::as_writable_bytes(std::span(&value.bits, 1)));
  return value;
}

std::uint64_t Value::stride() const {
  std::uint64_t elements = 1;
  for (const std::uint32_t extent : inner) {
    elements *= std::max(extent, 1U);
  }
  return elements;
}

Value loaded(const Value& value, const ThreadView& thread) {
  if (value.kind != Value::Kind::Element) {
    return value;
  }
  if (size_of(value.type) > sizeof value.bits) {
    throw InputError("an element of {} can be printed only in an array: put @1 after it",
                     to_string(value.type));
  }
  Value number{.type = value.type, .is_stored = true};
  thread.read(value.bits,
              std::as_writable_bytes(std::span(&number.bits, 1)).first(size_of(value.type)));
  return number;
}

bool is_true(const Value& value) {
  return value.kind != Value::Kind::Unwritten &&
         (is_real(value) ? real_number(value) != 0 : value.bits != 0);
}

std::uint64_t whole_number(const Value& value) {
  if (value.kind == Value::Kind::Unwritten) {
    throw InputError("that needs a register which has not been written yet");
  }
  if (is_real(value)) {
    throw InputError("{} is not a whole number", format_number(value, 0));
  }
  return !value.is_address() && class_of(value.type) == ElementClass::Signed
             ? sign_extended(value.bits, size_of(value.type))
             : value.bits;
}

Value converted(const Value& value, ElementType type) {
  if (value.kind == Value::Kind::Unwritten) {
    return {.kind = Value::Kind::Unwritten};
  }
  if (class_of(type) == ElementClass::Complex) {
    throw InputError("nothing can be converted to a complex number");
  }
  if (!is_integer(type)) {
    return Value::real(type, real_number(value));
  }
  if (!is_real(value)) {
    return Value::integer(type, whole_number(value));
  }
  const double number = real_number(value);
  if (std::isnan(number) || std::abs(number) >= 0x1p63) {
    throw InputError("{} does not fit in {}", format_number(value, 0), to_string(type));
  }
  return Value::integer(type, static_cast<std::uint64_t>(static_cast<std::int64_t>(number)));
}

Value apply_unary(char operation, const Value& value) {
  if (value.kind == Value::Kind::Unwritten) {
    return {.kind = Value::Kind::Unwritten};
  }
  if (operation == '!') {
    return Value::truth(!is_true(value));
  }
  const Value factor = Value::integer(ElementType::I32, operation == '+' ? 1 : UINT64_MAX);
  return operation == '~' ? Value::integer(is_real(value) ? ElementType::I32 : promoted(value.type),
                                           ~whole_number(value))
                          : apply_binary("*", value, factor);
}

Value apply_binary(std::string_view operation, const Value& left, const Value& right) {
  if (left.kind == Value::Kind::Unwritten || right.kind == Value::Kind::Unwritten) {
    return {.kind = Value::Kind::Unwritten};
  }
  if (left.is_address() || right.is_address()) {
    return address_result(operation, left, right);
  }
  const bool is_shift = operation == "<<" || operation == ">>";
  const ElementType type = is_shift ? promoted(left.type) : common_type(left.type, right.type);
  if (is_real(left) || is_real(right)) {
    const ElementType real = common_type(left.type, right.type);
    return real_result(operation, real, real_number(converted(left, real)),
                       real_number(converted(right, real)));
  }
  return integer_result(operation, type, whole_number(converted(left, type)),
                        whole_number(converted(right, type)));
}

std::string format_number(const Value& value, char format) {
  if (value.kind == Value::Kind::Unwritten) {
    return "<not written yet>";
  }
  const std::size_t size = value.is_address() ? 8 : size_of(value.type);
  switch (format) {
    case 'x':
      return fmt::format("{:#x}", value.bits);
    case 'o':
      return fmt::format("{:#o}", value.bits);
    case 't':
      return fmt::format("{:b}", value.bits);
    case 'u':
      return std::to_string(value.bits);
    case 'd':
      return std::to_string(static_cast<std::int64_t>(sign_extended(value.bits, size)));
    case 'c': {
      const auto byte = static_cast<unsigned char>(value.bits);
      return byte >= ' ' && byte <= '~' ? fmt::format("{} '{}'", byte, static_cast<char>(byte))
                                        : fmt::format("{0} '\\{0:03o}'", byte);
    }
    case 'f':
      return format_as_float(value);
    default:
      break;
  }
  if (value.kind == Value::Kind::Boolean) {
    return value.bits != 0 ? "true" : "false";
  }
  if (value.source != nullptr &&
      (value.source->type == ptx::Type::F16x2 || value.source->type == ptx::Type::BF16x2)) {
    return ptx::format_bits(value.bits, value.source->type);
  }
  return format_element(value.type, bytes_in(value));
}

std::optional<ElementType> parse_c_type(std::string_view text) {
  std::vector<std::string> words;
  for (const std::string_view word : split(text, ' ')) {
    if (!is_among(trim(word), {"", "const", "volatile", "static", "extern", "__shared__",
                               "__device__", "__constant__", "__managed__"}) &&
        !word.starts_with("__align__") && !word.starts_with("alignas")) {
      words.emplace_back(trim(word));
    }
  }
  return parse_element_type(join(words, " "));
}

}  // namespace ptxstep::debug
