#pragma once

#include <vector>

#include "ptx/syntax/module.hpp"

namespace ptxstep::ptx {

struct OperandEvidence {
  std::size_t operand = 0;
  ElementType type = ElementType::I32;
  bool is_weak = false;  ///< The instruction would do the same for any integer of that width.
};

/// Returns what an instruction other than a memory access implies about its operands' types.
std::vector<OperandEvidence> type_evidence(const Instruction& instruction);

/// These return the integer type that is `width` bytes wide, up to 8.
ElementType unsigned_integer_of(std::size_t width);
ElementType signed_integer_of(std::size_t width);

}  // namespace ptxstep::ptx
