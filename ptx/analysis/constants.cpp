#include "ptx/analysis/constants.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "ptx/analysis/registers.hpp"

namespace ptxstep::ptx {
namespace {

/// ptxas does not constant-fold correctly rounded division and roots, `fma`, or conversions between
/// 64-bit integers and f32, as its machine code shows.
bool assembler_can_fold(const Instruction& instruction) {
  if (instruction.is(Opcode::Div, Opcode::Rcp, Opcode::Sqrt)) {
    return instruction.has(Modifier::Approx) || instruction.has(Modifier::Full);
  }
  if (instruction.is(Opcode::Cvt) && instruction.has(Type::F32)) {
    return !instruction.has(Type::S64) && !instruction.has(Type::U64);
  }
  return instruction.is(Opcode::Mov, Opcode::Cvt, Opcode::Add, Opcode::Sub, Opcode::Mul,
                        Opcode::Neg, Opcode::Abs, Opcode::Min, Opcode::Max, Opcode::And, Opcode::Or,
                        Opcode::Xor, Opcode::Not, Opcode::Shl, Opcode::Shr, Opcode::Setp,
                        Opcode::Selp, Opcode::Rsqrt, Opcode::Ex2, Opcode::Lg2, Opcode::Sin,
                        Opcode::Cos);
}

}  // namespace

bool is_constant_operand(const Body& body, const Instruction& instruction, const Operand& operand,
                         const std::set<Symbol>& constants) {
  using Kind = Operand::Kind;
  if (operand.kind != Kind::Name) {
    return operand.kind == Kind::Integer || operand.kind == Kind::Float32 ||
           operand.kind == Kind::Float64;
  }
  const std::optional<Symbol> symbol = register_of(body, instruction, operand);
  return symbol && constants.contains(*symbol);
}

std::set<Symbol> constant_registers(const Body& body) {
  std::map<Symbol, std::size_t> writes;
  for (const Instruction& instruction : body.instructions) {
    for (const Symbol& symbol : registers_written(body, instruction)) {
      ++writes[symbol];
    }
  }
  std::set<Symbol> constants;
  for (const Instruction& instruction : body.instructions) {
    if (instruction.guard || instruction.operands.empty() || !assembler_can_fold(instruction)) {
      continue;
    }
    const auto is_known = [&](const Operand& operand) {
      return is_constant_operand(body, instruction, operand, constants);
    };
    const std::vector<Symbol> written = registers_written(body, instruction);
    if (written.size() == 1 && writes[written[0]] == 1 &&
        std::all_of(instruction.operands.begin() + 1, instruction.operands.end(), is_known)) {
      constants.insert(written[0]);
    }
  }
  return constants;
}

}  // namespace ptxstep::ptx
