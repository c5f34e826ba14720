#pragma once

#include "ptx/events/access.hpp"
#include "ptx/exec/machine/fault.hpp"
#include "ptx/exec/matrix/product.hpp"

namespace ptxstep::ptx::matrix {

/// Some lines of A or B, which a descriptor places in shared memory.
struct SharedMatrix {
  Element element = Element::F16;
  unsigned first_line = 0;
  unsigned lines = 0;
  unsigned length = 0;
  bool is_transposed = false;  ///< Neighbours in memory belong to different lines.
  Asynchrony asynchrony = Asynchrony::Matrix;
  std::optional<std::uint32_t> rank{};  ///< The block that holds it, if not the thread's own.
};

/// The shared address of the 16 bytes that lie `byte` bytes along a row of a matrix.
std::uint32_t address_in_matrix(std::uint64_t descriptor, unsigned row, unsigned byte,
                                bool is_transposed);

/// Spreads 16 numbers of `bits` bits, packed at the start of a piece, into a byte each.
std::array<std::uint8_t, 16> unpacked_piece(const std::byte* piece, unsigned bits);

Cells read_shared_matrix(const Site& site, std::uint64_t descriptor, const SharedMatrix& matrix);

}  // namespace ptxstep::ptx::matrix
