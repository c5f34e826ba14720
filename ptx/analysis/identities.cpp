#include "ptx/analysis/identities.hpp"

#include <algorithm>
#include <bit>

#include "base/text.hpp"

namespace ptxstep::ptx {
namespace {

std::uint64_t every_bit_of(Type type) {
  return width_of(type) >= 8 ? UINT64_MAX : (1ULL << (8 * width_of(type))) - 1;
}

std::uint64_t bits_of_one(Type type) {
  switch (type) {
    case Type::F16:
      return 0x3C00;
    case Type::F16x2:
      return 0x3C003C00;
    case Type::BF16:
      return 0x3F80;
    case Type::BF16x2:
      return 0x3F803F80;
    case Type::F32:
      return std::bit_cast<std::uint32_t>(1.0F);
    default:
      return std::bit_cast<std::uint64_t>(1.0);
  }
}

bool is_integer_literal(const SourceValue& value, std::uint64_t wanted, Type type) {
  return value.literal != nullptr && value.literal->kind == Operand::Kind::Integer &&
         !value.negated && ((value.literal->value ^ wanted) & every_bit_of(type)) == 0;
}

/// Returns `value` times `sign`, or nothing if ptxas keeps the instruction: when the source's
/// defining instruction has another type, or lacks a `.ftz` that this instruction has.
std::optional<SourceValue> with_sign(const Body& body, const Instruction& instruction,
                                     SourceValue value, int sign) {
  if (value.producer && !value.is_in_constant_bank) {
    const Instruction& producer = body.instructions[*value.producer];
    if (producer.last_type != instruction.last_type ||
        (instruction.has(Modifier::Ftz) && !producer.has(Modifier::Ftz))) {
      return std::nullopt;
    }
  }
  value.negated = value.negated != (sign < 0);
  return value;
}

std::optional<SourceValue> copied_real(const Body& body, const Instruction& instruction,
                                       std::span<const SourceValue> sources, Type type) {
  const Opcode opcode = instruction.opcode;
  if (!instruction.names_only(type, {Modifier::Ftz, Modifier::Full, Modifier::Approx}) ||
      instruction.rounding.value_or(Rounding::NearestEven) != Rounding::NearestEven) {
    return std::nullopt;
  }
  if (sources.size() == 1 &&
      (opcode == Opcode::Cvt || (opcode == Opcode::Neg && type != Type::BF16x2))) {
    return with_sign(body, instruction, sources[0], opcode == Opcode::Neg ? -1 : 1);
  }
  if (sources.size() != 2 ||
      (opcode != Opcode::Mul &&
       (opcode != Opcode::Div || instruction.rounding == Rounding::NearestEven))) {
    return std::nullopt;
  }
  if (const auto sign = sources[1].unit_sign(type)) {
    return with_sign(body, instruction, sources[0], *sign);
  }
  const auto sign = opcode == Opcode::Mul ? sources[0].unit_sign(type) : std::nullopt;
  return sign ? with_sign(body, instruction, sources[1], *sign) : std::nullopt;
}

std::optional<SourceValue> copied_integer(const Instruction& instruction,
                                          std::span<const SourceValue> sources, Type type) {
  const Opcode opcode = instruction.opcode;
  const bool commutes = is_among(opcode, {Opcode::Add, Opcode::And, Opcode::Or, Opcode::Xor});
  if (sources.size() != 2 || !instruction.names_only(type) || type == Type::Pred ||
      (!commutes && !is_among(opcode, {Opcode::Sub, Opcode::Shl, Opcode::Shr}))) {
    return std::nullopt;
  }
  const std::uint64_t neutral = opcode == Opcode::And ? UINT64_MAX : 0;
  if (is_integer_literal(sources[1], neutral, type)) {
    return sources[0];
  }
  return commutes && is_integer_literal(sources[0], neutral, type) ? std::optional(sources[1])
                                                                   : std::nullopt;
}

std::optional<SourceValue> selected(std::span<const SourceValue> sources) {
  if (const auto truth = truth_of(sources[2])) {
    return sources[*truth ? 0 : 1];
  }
  return std::nullopt;
}

}  // namespace

std::optional<int> SourceValue::unit_sign(Type type) const {
  if (literal == nullptr) {
    return std::nullopt;
  }
  if (literal->kind != Operand::Kind::Integer) {
    type = literal->kind == Operand::Kind::Float32 ? Type::F32 : Type::F64;
  }
  const bool is_pair = type == Type::F16x2 || type == Type::BF16x2;
  const std::uint64_t sign_bits = is_pair ? 0x80008000 : 1ULL << (8 * width_of(type) - 1);
  const std::uint64_t difference = (literal->value ^ bits_of_one(type)) & every_bit_of(type);
  if (difference != 0 && difference != sign_bits) {
    return std::nullopt;
  }
  return (difference != 0) != negated ? -1 : 1;
}

std::optional<bool> truth_of(const SourceValue& predicate) {
  if (predicate.literal == nullptr) {
    return std::nullopt;
  }
  return (predicate.literal->value != 0) != predicate.negated;
}

std::optional<SourceValue> copied_value(const Body& body, const Instruction& instruction,
                                        std::span<const SourceValue> sources) {
  const std::optional<Type> type = instruction.last_type;
  if (!type || sources.empty() || instruction.operands[0].kind != Operand::Kind::Name) {
    return std::nullopt;
  }
  if (instruction.is(Opcode::Mov)) {
    return instruction.operands[1].items.empty() ? std::optional(sources[0]) : std::nullopt;
  }
  if (instruction.is(Opcode::Selp) && sources.size() == 3) {
    return selected(sources);
  }
  return is_float(*type) ? copied_real(body, instruction, sources, *type)
                         : copied_integer(instruction, sources, *type);
}

}  // namespace ptxstep::ptx
