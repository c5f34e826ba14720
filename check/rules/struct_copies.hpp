#pragma once

#include <map>

#include "check/rules/definitions.hpp"

namespace ptxstep::ptx {

/// What nearby loads and stores reveal about an instruction that handles part of a struct.
struct StructPiece {
  /// The store is one of several untyped stores in a row, so its upper bytes may be padding.
  bool is_copied_piece = false;
  /// The store is untyped, and is at an offset where unwritten bytes are taken to be padding.
  bool may_store_padding = false;
  /// For a load, a bit for each element that another instruction assigns to, and so is not padding.
  std::uint8_t members = 0;
  /// For an `and`, the bytes in which it clears a bit-field. They count as written from then on.
  std::uint8_t bytes_with_fields = 0;
};

std::map<const InstructionUses*, StructPiece> find_struct_pieces(const Definitions& definitions);

}  // namespace ptxstep::ptx
