#pragma once

#include <map>

#include "check/rules/definitions.hpp"

namespace ptxstep::ptx {

/// What the loads and stores around an instruction say of a struct that it handles a piece of.
struct StructPiece {
  /// One of several stores of untyped bits in a row, so its upper bytes may be padding.
  bool is_copied_piece = false;
  /// A store of untyped bits, where only padding could lie unless they have been written.
  bool may_store_padding = false;
  /// Of a load, the elements that some other instruction assigns to, which padding never is.
  std::uint8_t members = 0;
  /// Of a mask, the bytes in which it makes room for a bit-field. They count as written from then
  /// on.
  std::uint8_t bytes_with_fields = 0;
};

std::map<const InstructionUses*, StructPiece> find_struct_pieces(const Definitions& definitions);

}  // namespace ptxstep::ptx
