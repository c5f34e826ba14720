#pragma once

#include <vector>

#include "ptx/syntax/module.hpp"

namespace ptxstep::ptx {

struct OperandEvidence {
  std::size_t operand = 0;
  ElementType type = ElementType::I32;
  bool is_weak = false;  ///< The instruction would do the same for any integer of that width.
};

/// What an instruction other than a memory access says about the types of its operands.
std::vector<OperandEvidence> type_evidence(const Instruction& instruction);

/// The integers of so many bytes, up to 8.
ElementType unsigned_integer_of(std::size_t width);
ElementType signed_integer_of(std::size_t width);

}  // namespace ptxstep::ptx
