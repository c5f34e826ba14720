#include "ptx/analysis/type_evidence.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace ptxstep::ptx {
namespace {

/// Whether the sign in an integer instruction's type reflects the source code. Compilers also pick
/// unsigned forms for signed values that they know to be positive, as in shifts and widenings.
bool depends_on_sign(const Instruction& instruction, ElementType type) {
  const Opcode opcode = instruction.opcode;
  if (opcode == Opcode::Setp || opcode == Opcode::Set) {
    return !instruction.has(Modifier::Eq) && !instruction.has(Modifier::Ne);
  }
  if (opcode == Opcode::Cvt) {
    const auto is_floating = [](const auto& each) { return each && !is_integer(*each); };
    return std::ranges::any_of(instruction.element_types(), is_floating);
  }
  return is_among(opcode,
                  {Opcode::Div, Opcode::Rem, Opcode::Min, Opcode::Max, Opcode::Abs, Opcode::Shr}) ||
         (instruction.has(Modifier::Wide) && class_of(type) == ElementClass::Signed);
}

}  // namespace

ElementType unsigned_integer_of(std::size_t width) {
  if (width <= 2) {
    return width == 1 ? ElementType::U8 : ElementType::U16;
  }
  return width == 4 ? ElementType::U32 : ElementType::U64;
}

ElementType signed_integer_of(std::size_t width) {
  if (width <= 2) {
    return width == 1 ? ElementType::I8 : ElementType::I16;
  }
  return width == 4 ? ElementType::I32 : ElementType::I64;
}

std::vector<OperandEvidence> type_evidence(const Instruction& instruction) {
  const Opcode opcode = instruction.opcode;
  const auto types = instruction.element_types();
  std::vector<OperandEvidence> evidence;
  const auto add = [&](std::size_t operand, std::optional<ElementType> type) {
    const bool only_moves =
        is_among(opcode, {Opcode::Mov, Opcode::Selp, Opcode::Slct, Opcode::Cvta});
    if (type && operand < instruction.operands.size() && !(only_moves && is_integer(*type))) {
      evidence.push_back(
          {operand, *type, is_integer(*type) && !depends_on_sign(instruction, *type)});
    }
  };
  if (opcode == Opcode::Mma) {
    for (std::size_t i = 0; i < types.size(); ++i) {
      add(i, types[i]);
    }
    return evidence;
  }
  if (types.empty() || is_among(opcode, {Opcode::Wmma, Opcode::Wgmma, Opcode::Tex, Opcode::Tld4})) {
    return evidence;
  }
  if (!is_among(opcode, {Opcode::Setp, Opcode::Testp, Opcode::Popc, Opcode::Clz, Opcode::Bfind}) &&
      !instruction.has(Modifier::Wide)) {
    add(0, types.front());
  }
  const bool has_one_value = is_among(opcode, {Opcode::Shl, Opcode::Shr, Opcode::Bfe});
  const std::size_t last =
      opcode == Opcode::Fma || (opcode == Opcode::Mad && !instruction.has(Modifier::Wide)) ? 3 : 2;
  for (std::size_t i = 1; i <= (has_one_value ? 1 : last); ++i) {
    add(i, opcode == Opcode::Slct ? types.front() : types.back());
  }
  return evidence;
}

}  // namespace ptxstep::ptx
