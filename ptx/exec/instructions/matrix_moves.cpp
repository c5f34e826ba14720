// ldmatrix, stmatrix and movmatrix, which move 8 × 8 tiles of 16-bit elements.

#include <cstring>

#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/instructions/matrix_common.hpp"
#include "ptx/exec/instructions/memory_operands.hpp"
#include "ptx/exec/machine/access.hpp"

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
  d.take_one_of({Modifier::M8n8});
  d.take_type({Type::B16});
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
  const Modes modes = matrix::take_tile_modes(d);
  std::vector<Slot> tiles;
  for (const Operand& operand : next_elements(d, modes.count)) {
    tiles.push_back(d.destination(operand, Type::B32));
  }
  const Address address = next_address(d, modes.space);
  matrix::emit_warp_convergence(d);
  emit_access(d, matrix::run_ldmatrix, address, tiles, modes);
}

void lower_stmatrix(Decoder& d) {
  const Modes modes = matrix::take_tile_modes(d);
  const Address address = next_address(d, modes.space);
  std::vector<Slot> tiles;
  for (const Operand& operand : next_elements(d, modes.count)) {
    tiles.push_back(d.source(operand, Type::B32));
  }
  matrix::emit_warp_convergence(d);
  emit_access(d, matrix::run_stmatrix, address, tiles, modes);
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
