#include "capture/scan/growth.hpp"

#include <cmath>

#include "base/text.hpp"

namespace ptxstep {
namespace {

/// Reading a smaller output costs next to nothing, and also finds what a stray store has left.
constexpr std::uint64_t min_unread_bytes = mib;
/// Covers rounding, and sums of up to three terms.
constexpr std::uint32_t arithmetic_bits = 2;

enum class Rule : std::uint8_t { None, Move, Sum, Product, Power, Quotient };

Rule rule_of(std::string_view name) {
  if (!name.starts_with("aten::")) {
    return Rule::None;
  }
  for (const std::string_view prefix : {"aten::", "_foreach_"}) {
    name.remove_prefix(name.starts_with(prefix) ? prefix.size() : 0);
  }
  name.remove_suffix(name.ends_with('_') ? 1 : 0);
  if (is_among(name, {"to", "_to_copy", "contiguous", "clone", "reshape", "cat", "neg", "embedding",
                      "copy", "slice_backward"})) {
    return Rule::Move;
  }
  if (is_among(name, {"add", "sub", "silu", "relu"})) {
    return Rule::Sum;
  }
  if (is_among(name, {"mul", "addcmul", "lerp", "silu_backward"})) {
    return Rule::Product;
  }
  if (name == "pow") {
    return Rule::Power;
  }
  return name == "div" ? Rule::Quotient : Rule::None;
}

/// The least power of 2, from 0 up, that is above `number`.
std::uint32_t bits_of(double number) {
  return number < 1 ? 0 : static_cast<std::uint32_t>(std::min(std::ilogb(number), 2047)) + 1;
}

struct Operands {
  bool has_input = false;
  std::uint32_t output_exponent = UINT32_MAX;  ///< Of the narrowest among the outputs.
  std::uint32_t least_exponent = UINT32_MAX;
  bool has_one_type = true;
  bool reads_only_self = true;
  std::uint64_t output_bytes = 0;
};

/// Nothing unless there are inputs and outputs, and all are real floating-point numbers.
std::optional<Operands> operands_of(const OperatorRecord& record) {
  Operands operands;
  std::optional<ElementType> last_type;
  for (const OperatorRecord::Entry& entry : record.entries()) {
    const bool is_index = *record.name() == "aten::embedding" && is_integer(entry.type);
    if (entry.depth != 0 || is_index) {
      continue;
    }
    if (class_of(entry.type) != ElementClass::Float) {
      return std::nullopt;
    }
    const std::uint32_t exponent = max_exponent_of(entry.type);
    operands.least_exponent = std::min(operands.least_exponent, exponent);
    operands.has_one_type = operands.has_one_type &&
                            std::exchange(last_type, entry.type).value_or(entry.type) == entry.type;
    if (entry.argument.role != TensorRole::Output) {
      operands.has_input = true;
      operands.reads_only_self = operands.reads_only_self && *entry.argument.word == "self";
    }
    if (entry.argument.role != TensorRole::Input) {
      operands.output_exponent = std::min(operands.output_exponent, exponent);
      operands.output_bytes += entry.storage.size();
    }
  }
  const bool is_whole = operands.has_input && operands.output_bytes != 0;
  return is_whole ? std::optional(operands) : std::nullopt;
}

}  // namespace

std::uint32_t max_exponent_of(ElementType type) {
  using enum ElementType;
  if (is_among(type, {F64, C128})) {
    return 1024;
  }
  if (is_among(type, {F16, E5M2})) {
    return 16;
  }
  return type == E4M3 ? 9 : 128;
}

std::optional<Growth> growth_of(const OperatorRecord& record) {
  const Rule rule = record.name() ? rule_of(*record.name()) : Rule::None;
  const std::optional<Operands> operands = rule == Rule::None ? std::nullopt : operands_of(record);
  if (!operands) {
    return std::nullopt;
  }
  const OperatorRecord::Constants& constants = record.constants();
  if (rule == Rule::Move && operands->has_one_type && !constants.has_unknown) {
    return Growth{1, 0, operands->output_exponent};
  }
  if (operands->output_bytes < min_unread_bytes || constants.has_unknown || constants.has_nan) {
    return std::nullopt;
  }
  // An operator computes in a type that is at least as wide as the narrowest of its tensors'.
  const std::uint32_t limit = operands->least_exponent - 1;
  // There are at most two scalars that multiply, as in `x + alpha * 2`.
  const std::uint32_t bits = arithmetic_bits + 2 * bits_of(constants.greatest);
  const bool is_unary = operands->reads_only_self;
  switch (rule) {
    case Rule::Move:
      return Growth{1, 0, operands->output_exponent - 1};
    case Rule::Sum:
      return Growth{1, bits, limit};
    case Rule::Product:
      return Growth{is_unary ? 1U : 2U, bits, limit};
    case Rule::Power:
      return is_unary && constants.least == constants.greatest && !constants.has_negative &&
                     (constants.least == 1 || constants.least == 2)
                 ? std::optional(Growth{2, arithmetic_bits, limit})
                 : std::nullopt;
    default:
      return is_unary && constants.least <= constants.greatest
                 ? std::optional(Growth{1, bits + bits_of(1 / constants.least), limit})
                 : std::nullopt;
  }
}

}  // namespace ptxstep
