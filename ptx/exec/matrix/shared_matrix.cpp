#include "ptx/exec/matrix/shared_matrix.hpp"

#include "ptx/exec/machine/access.hpp"

namespace ptxstep::ptx::matrix {
namespace {

/// Swizzles move pieces of this size.
constexpr unsigned swizzled_bytes = 16;

/// Memory is laid out in tiles of eight rows, each `width` bytes long.
struct MatrixDescriptor {
  explicit MatrixDescriptor(std::uint64_t bits)
      : start(address_field(bits)),
        leading(address_field(bits >> 16)),
        stride(address_field(bits >> 32)),
        base_row(static_cast<unsigned>(bits >> 49) & 7),
        width(std::array{swizzled_bytes, 128U, 64U, 32U}[bits >> 62]) {}

  static unsigned address_field(std::uint64_t bits) {
    return static_cast<unsigned>(bits & 0x3FFF) << 4;
  }

  /// Returns the shared address of the piece that lies `byte` bytes along a row.
  unsigned address_of(unsigned row, unsigned byte, bool is_transposed) const {
    const bool swaps_offsets = is_transposed && width == swizzled_bytes;
    const unsigned down = row / 8 * (swaps_offsets ? leading : stride);
    const unsigned along = byte / width * (swaps_offsets ? stride : leading);
    const unsigned plain = start + down + along + row % 8 * width + byte % width;
    const unsigned swizzle = ((plain >> 7) - base_row) & (width / swizzled_bytes - 1);
    return (plain ^ (swizzle << 4)) & 0x3FFFF;
  }

  unsigned start;
  unsigned leading;
  unsigned stride;
  unsigned base_row;
  unsigned width;
};

template <typename Word>
void spread_piece(const std::byte* piece, std::uint64_t* cells, std::size_t step) {
  for (std::size_t i = 0; i < swizzled_bytes / sizeof(Word); ++i) {
    cells[i * step] = read_unaligned<Word>(piece + i * sizeof(Word));
  }
}

}  // namespace

Cells read_shared_matrix(const Site& site, std::uint64_t descriptor, const SharedMatrix& matrix) {
  constexpr Access access{AccessKind::Load, Space::Shared, swizzled_bytes, Asynchrony::Matrix};
  const MatrixDescriptor layout(descriptor);
  const unsigned size = cell_bits(matrix.element) / 8;
  auto* spread = size == 2 ? spread_piece<std::uint16_t> : spread_piece<std::uint32_t>;
  spread = size == 1 ? spread_piece<std::uint8_t> : spread;
  const bool across = matrix.is_transposed;
  const unsigned per_piece = swizzled_bytes / size;
  Cells cells(std::size_t{matrix.lines} * matrix.length);
  for (unsigned i = 0; i < matrix.lines; i += across ? per_piece : 1) {
    const unsigned line = matrix.first_line + i;
    for (unsigned k = 0; k < matrix.length; k += across ? 1 : per_piece) {
      const unsigned address =
          layout.address_of(across ? k : line, (across ? line : k) * size, across);
      spread(locate(site, access, address), &cells[i * matrix.length + k],
             across ? matrix.length : 1);
    }
  }
  return cells;
}

}  // namespace ptxstep::ptx::matrix
