#include "ptx/analysis/registers.hpp"

namespace ptxstep::ptx {
namespace {

void collect_registers(const Body& body, const Instruction& instruction, const Operand& operand,
                       std::vector<Symbol>& found) {
  if (const auto symbol = register_of(body, instruction, operand)) {
    found.push_back(*symbol);
  }
  for (const Operand& item : operand.items) {
    collect_registers(body, instruction, item, found);
  }
}

}  // namespace

bool has_destination(const Instruction& instruction) {
  if (instruction.operands.empty() || instruction.operands[0].kind == Operand::Kind::Address) {
    return false;
  }
  if (instruction.is(Category::Barrier)) {
    return instruction.has(Modifier::Red);
  }
  if (instruction.is(Category::Call)) {
    return instruction.operands[0].kind == Operand::Kind::List;
  }
  return !instruction.is(Category::Branch) &&
         !instruction.is(Opcode::Nanosleep, Opcode::Stackrestore);
}

std::optional<Symbol> register_of(const Body& body, const Instruction& instruction,
                                  const Operand& operand) {
  if (operand.name.empty()) {
    return std::nullopt;
  }
  const auto symbol = body.find_symbol(instruction.scope, operand.name);
  return symbol && symbol->variable->space == Space::Register ? symbol : std::nullopt;
}

std::vector<Symbol> registers_written(const Body& body, const Instruction& instruction) {
  std::vector<Symbol> found;
  if (has_destination(instruction)) {
    collect_registers(body, instruction, instruction.operands[0], found);
  }
  return found;
}

std::vector<Symbol> registers_read(const Body& body, const Instruction& instruction) {
  std::vector<Symbol> found;
  // wgmma adds to its destination.
  const bool skips_first = has_destination(instruction) && !instruction.is(Opcode::Wgmma);
  for (std::size_t i = skips_first ? 1 : 0; i < instruction.operands.size(); ++i) {
    collect_registers(body, instruction, instruction.operands[i], found);
  }
  return found;
}

}  // namespace ptxstep::ptx
