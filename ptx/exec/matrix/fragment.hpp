#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "ptx/exec/matrix/product.hpp"
#include "ptx/exec/program/op.hpp"

// How a matrix is spread over a warp's registers.

namespace ptxstep::ptx {
struct Site;
}

namespace ptxstep::ptx::matrix {

/// A lane's value number `i` is the cell `value_places[i] + lane_places[lane]`. Values are packed
/// into registers from the low bits up.
struct Fragment {
  Element element = Element::F16;
  std::vector<std::uint16_t> value_places;
  std::array<std::uint16_t, warp_size> lane_places{};
  std::vector<Slot> slots;

  std::size_t cell_count() const { return value_places.size() * warp_size; }
  /// Returns how many registers hold the matrix once. Any further slots hold copies.
  std::size_t register_count() const;
};

/// The usual layout is made of tiles of eight lines. Four lanes share each line of a tile, and
/// each holds `run` cells of it.
struct Tiling {
  unsigned lines = 0;
  unsigned length = 0;
  unsigned run = 0;
  /// Tiles are numbered down a band of this many lines, then along it, band after band.
  unsigned band = 16;
  bool is_transposed = false;  ///< The tiles' lines run across the matrix's lines.
};

Fragment tiled_fragment(Element element, const Tiling& tiling);
/// Returns the tiling of A or B, in which each register is a tile.
Tiling factor_tiling(Element element, unsigned lines, unsigned length, unsigned band = 16);
Tiling sum_tiling(unsigned rows, unsigned columns);

// The m8n8k4 f16 form computes four products, one for each eight lanes. They are treated as one
// product, in which A has 32 rows and each row multiplies a quarter of B's 16 rows.
Fragment quartered_a(bool is_by_rows);
Fragment quartered_b(bool is_by_columns);
Fragment quartered_sums(Element element);
std::vector<std::uint8_t> quartered_positions();

Cells read_fragment(Warp& warp, const Fragment& fragment);
void write_fragment(Warp& warp, const Fragment& fragment, const Cells& cells);

/// Which lanes of each four hold a sparse A's indices, and in which register.
struct Metadata {
  Slot slot = 0;
  unsigned selector = 0;
};

unsigned selector_count(const Product& product);
/// See Matrices::positions.
std::vector<std::uint8_t> read_positions(const Site& site, const Product& product,
                                         Metadata metadata);

}  // namespace ptxstep::ptx::matrix
