#include "ptx/ir/opcode.hpp"

#include <algorithm>
#include <array>

namespace ptxstep::ptx {
namespace {

struct OpcodeRow {
  std::string_view mnemonic;
  Category category = Category::Other;
};

constexpr std::array<OpcodeRow, static_cast<std::size_t>(Opcode::Unknown)> opcode_rows{{
#define PTX_OPCODE(enumerator, mnemonic, category) {mnemonic, Category::category},
#include "ptx/ir/opcodes.def"
#undef PTX_OPCODE
}};

static_assert(std::ranges::is_sorted(opcode_rows, {}, &OpcodeRow::mnemonic));

OpcodeRow row_of(Opcode opcode) {
  return opcode == Opcode::Unknown ? OpcodeRow{} : opcode_rows.at(static_cast<std::size_t>(opcode));
}

}  // namespace

Opcode parse_opcode(std::string_view mnemonic) {
  const auto* row = std::ranges::lower_bound(opcode_rows, mnemonic, {}, &OpcodeRow::mnemonic);
  const bool is_found = row != opcode_rows.end() && row->mnemonic == mnemonic;
  return is_found ? static_cast<Opcode>(row - opcode_rows.begin()) : Opcode::Unknown;
}

std::string_view name_of(Opcode opcode) { return row_of(opcode).mnemonic; }

Category category_of(Opcode opcode) { return row_of(opcode).category; }

}  // namespace ptxstep::ptx
