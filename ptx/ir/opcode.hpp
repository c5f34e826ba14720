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

/// The kind of effect that an instruction has. Code that cares about effects asks for this, so that
/// a new opcode needs no change there.
enum class Category : std::uint8_t {
  Compute,  ///< Its results follow from its operands and the carry flag.
  Load,
  Store,
  Atomic,
  AsyncCopy,    ///< From memory to memory, or the bookkeeping of such copies.
  Matrix,       ///< Its operands are spread over the lanes of a warp or a warpgroup.
  MatrixLoad,   ///< The same, loaded from memory.
  MatrixStore,  ///< The same, stored to memory.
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
  Placement,  ///< Its result depends on where the device puts things.
  Texture,    ///< Surfaces too.
  Multimem,
  TensorMap,
  Other,
};

/// Unknown if the ISA has no such instruction.
Opcode parse_opcode(std::string_view mnemonic);
std::string_view name_of(Opcode opcode);
/// That of its usual form. Operation::category is that of one instruction.
Category category_of(Opcode opcode);

}  // namespace ptxstep::ptx
