#include "check/unwritten/undefined_results.hpp"

namespace ptxstep::ptx {
namespace {

using Operands = std::array<std::int64_t, 3>;

/// One lane's operands, registers and constants alike, in the order in which they are written.
Operands operands_in(const Execution& execution, unsigned lane) {
  const Rule& rule = *execution.rule;
  const unsigned unused_bits = 64 - 8 * width_of(rule.uses->first_type.value_or(Type::S64));
  Operands operands{};
  auto constant = rule.uses->constants.begin();
  std::size_t source = 0;
  for (std::int64_t& operand : operands) {
    std::uint64_t bits = 0;
    if (constant != rule.uses->constants.end() && constant->reads_before == source) {
      bits = constant++->bits;
    } else if (source < rule.sources.size()) {
      bits = execution.value_of(rule.sources[source++], lane);
    }
    operand = static_cast<std::int64_t>(bits << unused_bits) >> unused_bits;
  }
  return operands;
}

template <typename Integer>
bool overflows(Opcode opcode, const Operands& operands) {
  const auto [a, b, c] = operands;
  Integer result = 0;
  switch (opcode) {
    case Opcode::Add:
      return __builtin_add_overflow(a, b, &result);
    case Opcode::Sub:
      return __builtin_sub_overflow(a, b, &result);
    case Opcode::Neg:
      return __builtin_sub_overflow(0, a, &result);
    case Opcode::Div:
    case Opcode::Rem:
      return b == -1 && __builtin_sub_overflow(0, a, &result);
    default:
      return __builtin_mul_overflow(a, b, &result) || __builtin_add_overflow(result, c, &result);
  }
}

}  // namespace

LaneMask lanes_dividing_by_zero(const Execution& execution) {
  LaneMask found = 0;
  for (const unsigned lane : Lanes(execution.lanes)) {
    found |= operands_in(execution, lane)[1] == 0 ? 1U << lane : 0;
  }
  return found;
}

LaneMask lanes_overflowing(const Execution& execution) {
  const InstructionUses& uses = *execution.rule->uses;
  const auto test = uses.has(Type::S32) ? overflows<std::int32_t> : overflows<std::int64_t>;
  LaneMask found = 0;
  for (const unsigned lane : Lanes(execution.lanes)) {
    found |= test(uses.opcode, operands_in(execution, lane)) ? 1U << lane : 0;
  }
  return found;
}

}  // namespace ptxstep::ptx
