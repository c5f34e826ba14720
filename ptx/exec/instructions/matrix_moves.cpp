// ldmatrix, stmatrix and movmatrix, which move tiles whose rows have 16 bytes.

#include <cstring>

#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/instructions/matrix_common.hpp"
#include "ptx/exec/instructions/memory_operands.hpp"
#include "ptx/exec/machine/access.hpp"
#include "ptx/exec/machine/observer.hpp"
#include "ptx/exec/matrix/shared_matrix.hpp"

namespace ptxstep::ptx {
namespace matrix {
namespace {

/// A tile in row-major order, which is also its layout across a register's lanes.
using MovedTile = std::array<std::array<std::uint16_t, 8>, 8>;
constexpr std::uint32_t moved_row_bytes = sizeof(MovedTile::value_type);

MovedTile transposed(const MovedTile& tile) {
  MovedTile result;
  for (std::size_t row = 0; row < 8; ++row) {
    for (std::size_t column = 0; column < 8; ++column) {
      result[row][column] = tile[column][row];
    }
  }
  return result;
}

/// Each group of eight lanes gives the row addresses of one tile. Any further lanes are ignored.
HostPointers locate_tile_rows(const Op& op, Warp& warp, LaneMask lanes, AccessKind kind) {
  require_whole_warp(op, warp, lanes);
  HostPointers rows;
  locate_lanes(op, warp, all_lanes >> (warp_size - 8 * op.modes.count),
               {kind, op.modes.space, moved_row_bytes}, rows);
  return rows;
}

void run_ldmatrix(const Op& op, Warp& warp, LaneMask lanes) {
  const HostPointers rows = locate_tile_rows(op, warp, lanes, AccessKind::Load);
  for (std::size_t i = 0; i < op.modes.count; ++i) {
    MovedTile tile;
    for (std::size_t row = 0; row < 8; ++row) {
      std::memcpy(tile[row].data(), rows[8 * i + row], moved_row_bytes);
    }
    write_unaligned(warp.at(op.slots[i + 1]), op.modes.variant != 0 ? transposed(tile) : tile);
  }
}

/// On sm_75, even the lanes that give no row must have a valid address. What a GPU does otherwise
/// is not known, so only an observer is told.
void run_turing_ldmatrix(const Op& op, Warp& warp, LaneMask lanes) {
  const LaunchState& launch = *warp.block->launch;
  for (unsigned lane = 8 * op.modes.count; lane < warp_size && launch.observer != nullptr; ++lane) {
    check_unused_address({op, warp, lane}, {AccessKind::Load, op.modes.space, moved_row_bytes},
                         warp.get_bits(op.slots[0], lane, op.widths[0]) + op.offset);
  }
  run_ldmatrix(op, warp, lanes);
}

/// Loads tiles of bytes: 8 × 16 as they are, or 16 × 16 transposed, which take two registers each.
/// `target` is the number of bits that each element has in memory.
void run_ldmatrix_of_bytes(const Op& op, Warp& warp, LaneMask lanes) {
  const HostPointers pointers = locate_tile_rows(op, warp, lanes, AccessKind::Load);
  std::array<std::array<std::uint8_t, moved_row_bytes>, warp_size> rows{};
  for (std::size_t row = 0; row < std::size_t{8} * op.modes.count; ++row) {
    rows.at(row) = op.target == 8 ? read_unaligned<decltype(rows)::value_type>(pointers[row])
                                  : unpacked_piece(pointers[row], op.target);
  }
  for (std::size_t i = 0; i < op.modes.count; ++i) {
    std::byte* bytes = warp.at(op.slots[i + 1]);
    for (std::size_t at = 0; at < std::size_t{4} * warp_size; ++at) {
      bytes[at] =
          std::byte{op.modes.variant != 0 ? rows.at(i / 2 * 16 + at % 16).at(i % 2 * 8 + at / 16)
                                          : rows.at(i * 8 + at / 16).at(at % 16)};
    }
  }
}

/// Stores 16 × 8 tiles of bytes, transposed.
void run_stmatrix_of_bytes(const Op& op, Warp& warp, LaneMask lanes) {
  const HostPointers rows = locate_tile_rows(op, warp, lanes, AccessKind::Store);
  for (std::size_t i = 0; i < op.modes.count; ++i) {
    for (std::size_t lane = 0; lane < warp_size; ++lane) {
      for (std::size_t byte = 0; byte < 4; ++byte) {
        rows[8 * i + lane % 4 * 2 + byte % 2][byte / 2 * 8 + lane / 4] =
            warp.at(op.slots[i + 1])[4 * lane + byte];
      }
    }
  }
}

void run_stmatrix(const Op& op, Warp& warp, LaneMask lanes) {
  const HostPointers rows = locate_tile_rows(op, warp, lanes, AccessKind::Store);
  for (std::size_t i = 0; i < op.modes.count; ++i) {
    const auto held = read_unaligned<MovedTile>(warp.at(op.slots[i + 1]));
    const MovedTile tile = op.modes.variant != 0 ? transposed(held) : held;
    for (std::size_t row = 0; row < 8; ++row) {
      std::memcpy(rows[8 * i + row], tile[row].data(), moved_row_bytes);
    }
  }
}

void run_movmatrix(const Op& op, Warp& warp, LaneMask lanes) {
  require_whole_warp(op, warp, lanes);
  write_unaligned(warp.at(op.slots[0]),
                  transposed(read_unaligned<MovedTile>(warp.at(op.slots[1]))));
}

/// The variant says whether tiles are transposed.
Modes take_tile_modes(Decoder& d) {
  take_sync_aligned(d);
  Modes modes;
  modes.count =
      static_cast<std::uint8_t>(1U << d.take_one_of({Modifier::X1, Modifier::X2, Modifier::X4}));
  modes.variant = d.take(Modifier::Trans) ? 1 : 0;
  modes.space =
      d.take_any({Modifier::Shared, Modifier::SharedCta}) ? Space::Shared : Space::Generic;
  return modes;
}

}  // namespace
}  // namespace matrix

void lower_ldmatrix(Decoder& d) {
  using enum Modifier;
  Modes modes = matrix::take_tile_modes(d);
  Handler handler = matrix::run_ldmatrix_of_bytes;
  std::uint32_t stored_bits = 8;
  if (d.take(M8n8)) {
    d.take_type({Type::B16});
    const bool is_turing = d.kernel().module().architecture() <= 75;
    handler = is_turing ? matrix::run_turing_ldmatrix : matrix::run_ldmatrix;
  } else {
    const bool is_square = d.take_one_of({M8n16, M16n16}) == 1;
    modes.count *= is_square ? 2 : 1;
    matrix::require_form(d, is_square == (modes.variant != 0) && modes.count <= 4);
    if (d.take(B8x16)) {
      stored_bits = d.take_one_of({B4x16, B6x16}) == 0 ? 4 : 6;
    } else {
      d.take_type({Type::B8});
    }
  }
  std::vector<Slot> tiles;
  for (const Operand& operand : next_elements(d, modes.count)) {
    tiles.push_back(d.destination(operand, Type::B32));
  }
  const Address address = next_address(d, modes.space);
  matrix::emit_warp_convergence(d);
  emit_access(d, handler, address, tiles, modes).target = stored_bits;
}

void lower_stmatrix(Decoder& d) {
  const Modes modes = matrix::take_tile_modes(d);
  const bool is_of_bytes = d.take_one_of({Modifier::M8n8, Modifier::M16n8}) == 1;
  d.take_type({is_of_bytes ? Type::B8 : Type::B16});
  matrix::require_form(d, !is_of_bytes || modes.variant != 0);
  const Address address = next_address(d, modes.space);
  std::vector<Slot> tiles;
  for (const Operand& operand : next_elements(d, modes.count)) {
    tiles.push_back(d.source(operand, Type::B32));
  }
  matrix::emit_warp_convergence(d);
  emit_access(d, is_of_bytes ? matrix::run_stmatrix_of_bytes : matrix::run_stmatrix, address, tiles,
              modes);
}

void lower_movmatrix(Decoder& d) {
  matrix::take_sync_aligned(d);
  d.take_one_of({Modifier::M8n8});
  d.take_one_of({Modifier::Trans});
  d.take_type({Type::B16});
  const Slot result = d.destination(Type::B32);
  const Slot tile = d.source(Type::B32);
  matrix::emit_warp_convergence(d);
  d.emit(matrix::run_movmatrix, {result, tile});
}

}  // namespace ptxstep::ptx
