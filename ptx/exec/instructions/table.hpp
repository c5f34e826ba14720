#pragma once

#include <span>
#include <string_view>

namespace ptxstep::ptx {

class Decoder;

using LowerFunction = void (*)(Decoder&);

/// One mnemonic of the ISA.
struct InstructionRow {
  std::string_view mnemonic;
  LowerFunction lower = nullptr;        ///< For its forms that `lower_float` does not take.
  LowerFunction lower_float = nullptr;  ///< For its forms with a floating-point type.
  std::string_view missing{};           ///< If it cannot run: the feature that it belongs to.
};

/// Sorted by mnemonic.
std::span<const InstructionRow> instruction_table();

void lower_instruction(Decoder& decoder);

}  // namespace ptxstep::ptx
