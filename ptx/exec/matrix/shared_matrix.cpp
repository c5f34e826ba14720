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
        width(std::array{swizzled_bytes, 128U, 64U, 32U}[bits >> 62]),
        moves_pairs(bits >> 61 == 1 && (bits >> 46 & 1U) != 0) {}

  static unsigned address_field(std::uint64_t bits) {
    return static_cast<unsigned>(bits & 0x3FFF) << 4;
  }

  /// Returns the shared address of the piece that lies `byte` bytes along a row.
  unsigned address_of(unsigned row, unsigned byte, bool is_transposed) const {
    if (moves_pairs) {
      const unsigned plain =
          start + row / 4 * stride + byte / 128 * leading + row % 4 * 128 + byte % 128;
      return (plain ^ ((plain >> 7 & 3U) << 5)) & 0x3FFFF;
    }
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
  bool moves_pairs;  ///< tcgen05's swizzle of 32-byte pieces, in tiles of four rows of 128 bytes.
};

template <typename Word>
void spread_piece(const std::byte* piece, std::uint64_t* cells, std::size_t step) {
  for (std::size_t i = 0; i < swizzled_bytes / sizeof(Word); ++i) {
    cells[i * step] = read_unaligned<Word>(piece + i * sizeof(Word));
  }
}

/// Sixteen fp6 or fp4 take a piece, and leave its end unused.
template <unsigned Bits>
void spread_padded_piece(const std::byte* piece, std::uint64_t* cells, std::size_t step) {
  for (const std::uint8_t number : unpacked_piece(piece, Bits)) {
    *cells = std::uint64_t{number} << (6 - Bits);
    cells += step;
  }
}

void spread_nibbles(const std::byte* piece, std::uint64_t* cells, std::size_t step) {
  for (std::size_t i = 0; i < std::size_t{2} * swizzled_bytes; ++i) {
    cells[i * step] = std::to_integer<unsigned>(piece[i / 2]) >> (i % 2 * 4) & 0xFU;
  }
}

auto spreader_for(Element element) {
  switch (element) {
    case Element::PackedE2M1:
      return spread_nibbles;
    case Element::E2M1:
      return spread_padded_piece<4>;
    case Element::E3M2:
    case Element::E2M3:
      return spread_padded_piece<6>;
    default:
      return std::array{spread_piece<std::uint8_t>, spread_piece<std::uint16_t>,
                        spread_piece<std::uint32_t>}
          .at(cell_bits(element) / 16);
  }
}

}  // namespace

std::uint32_t address_in_matrix(std::uint64_t descriptor, unsigned row, unsigned byte,
                                bool is_transposed) {
  return MatrixDescriptor(descriptor).address_of(row, byte, is_transposed);
}

std::array<std::uint8_t, 16> unpacked_piece(const std::byte* piece, unsigned bits) {
  std::array<std::uint8_t, 16> numbers{};
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const auto pair = read_unaligned<std::uint16_t>(piece + i * bits / 8);
    numbers.at(i) = static_cast<std::uint8_t>(pair >> (i * bits % 8) & ((1U << bits) - 1));
  }
  return numbers;
}

Cells read_shared_matrix(const Site& site, std::uint64_t descriptor, const SharedMatrix& matrix) {
  const Access access{AccessKind::Load, Space::Shared, swizzled_bytes, matrix.asynchrony};
  const MatrixDescriptor layout(descriptor);
  const std::uint64_t block = matrix.rank ? in_block_of_rank(0, *matrix.rank) : 0;
  const unsigned bits = cell_bits(matrix.element);
  const auto spread = spreader_for(matrix.element);
  const bool across = matrix.is_transposed;
  const unsigned per_piece = 8 * swizzled_bytes / bits;
  Cells cells(std::size_t{matrix.lines} * matrix.length);
  for (unsigned i = 0; i < matrix.lines; i += across ? per_piece : 1) {
    const unsigned line = matrix.first_line + i;
    for (unsigned k = 0; k < matrix.length; k += across ? 1 : per_piece) {
      const unsigned address =
          layout.address_of(across ? k : line, (across ? line : k) * bits / 8, across);
      spread(locate(site, access, block + address), &cells[i * matrix.length + k],
             across ? matrix.length : 1);
    }
  }
  return cells;
}

}  // namespace ptxstep::ptx::matrix
