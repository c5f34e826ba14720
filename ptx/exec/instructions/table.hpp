#pragma once

#include <span>
#include <string_view>

#include "ptx/exec/lower/function_builder.hpp"

namespace ptxstep::ptx {

/// How the CPU runs one opcode.
struct InstructionRow {
  Opcode opcode = Opcode::Unknown;
  LowerFunction lower = nullptr;        ///< For its forms that `lower_float` does not take.
  LowerFunction lower_float = nullptr;  ///< For its forms with a floating-point type.
  std::string_view missing{};           ///< If unsupported: the feature that it belongs to.
};

/// Returns the rows in opcode order.
std::span<const InstructionRow> instruction_table();

void lower_instruction(Decoder& decoder);

}  // namespace ptxstep::ptx
