#pragma once

#include <cstdint>
#include <string_view>

namespace ptxstep::ptx {

enum class Opcode : std::uint8_t {
#define PTX_OPCODE(enumerator, mnemonic, category) enumerator,
#include "ptx/ir/opcodes.def"
#undef PTX_OPCODE
  Unknown,
};

/// The kind of effect that an instruction has. Code that depends on effects tests the category
/// rather than the opcode, so a new opcode needs no change there.
enum class Category : std::uint8_t {
  Compute,  ///< Its results follow from its operands and the carry flag.
  Load,
  Store,
  Fill,  ///< Stores a constant over a range of memory. Its first source is the size.
  Atomic,
  AsyncCopy,    ///< A copy from memory to memory, or the bookkeeping of such copies.
  Matrix,       ///< Its operands are spread over the lanes of a warp or a warpgroup.
  MatrixLoad,   ///< Loads such a matrix from memory.
  MatrixStore,  ///< Stores such a matrix to memory.
  Shuffle,
  Collective,  ///< Its results follow from the operands of all the lanes that take part.
  Barrier,
  Mbarrier,
  Fence,
  Branch,
  Call,
  Return,
  Exit,
  Trap,
  Stack,
  Placement,  ///< Its result depends on the device's address layout or encodings.
  Texture,    ///< Includes surface instructions.
  Multimem,
  TensorMap,
  Other,
};

/// Returns Opcode::Unknown if the ISA has no such instruction.
Opcode parse_opcode(std::string_view mnemonic);
std::string_view name_of(Opcode opcode);
/// The category of the opcode's usual form. Operation::category gives a particular instruction's.
Category category_of(Opcode opcode);

}  // namespace ptxstep::ptx
