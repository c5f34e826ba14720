#include "ptx/exec/instructions/table.hpp"

#include <algorithm>
#include <array>

#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/lower/decoder.hpp"

namespace ptxstep::ptx {
namespace {

constexpr auto instruction_rows = std::to_array<InstructionRow>({
#define PTX_LOWERING(opcode, lower) {Opcode::opcode, lower},
#define PTX_LOWERING_WITH_FLOAT(opcode, lower, lower_float) {Opcode::opcode, lower, lower_float},
#define PTX_UNSUPPORTED(opcode, feature) {Opcode::opcode, nullptr, nullptr, feature},
#include "ptx/exec/instructions/table.def"
});

static_assert(instruction_rows.size() == static_cast<std::size_t>(Opcode::Unknown) &&
              std::ranges::is_sorted(instruction_rows, {}, &InstructionRow::opcode));

}  // namespace

std::span<const InstructionRow> instruction_table() { return instruction_rows; }

void lower_instruction(Decoder& decoder) {
  const Instruction& instruction = decoder.instruction();
  if (instruction.opcode == Opcode::Unknown) {
    decoder.unsupported(fmt::format("any instruction named '{}'", instruction.mnemonic));
  }
  const InstructionRow& row = instruction_rows.at(static_cast<std::size_t>(instruction.opcode));
  if (row.lower == nullptr) {
    decoder.unsupported(row.missing);
  }
  const bool is_floating =
      row.lower_float != nullptr && decoder.has_type_in(arithmetic_float_types);
  (is_floating ? row.lower_float : row.lower)(decoder);
  decoder.finish();
}

}  // namespace ptxstep::ptx
