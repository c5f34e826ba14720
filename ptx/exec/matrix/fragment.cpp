#include "ptx/exec/matrix/fragment.hpp"

#include <algorithm>

#include "ptx/exec/machine/fault.hpp"

namespace ptxstep::ptx::matrix {
namespace {

unsigned cells_per_register(Element element) { return std::max(32 / cell_bits(element), 1U); }

/// `place(lane, i)` must be the sum of a part for the lane and a part for the value.
template <typename Place>
Fragment fragment_from(Element element, unsigned value_count, const Place& place) {
  Fragment fragment{element};
  for (unsigned i = 0; i < value_count; ++i) {
    fragment.value_places.push_back(static_cast<std::uint16_t>(place(0U, i)));
  }
  for (unsigned lane = 0; lane < warp_size; ++lane) {
    fragment.lane_places[lane] = static_cast<std::uint16_t>(place(lane, 0U));
  }
  return fragment;
}

unsigned quarter_of(unsigned lane) { return lane / 4 % 4; }
unsigned first_line_of(unsigned lane) { return lane / 16 * 4; }

/// In a sparse matrix, each two-bit index picks one of four pieces of this many bits.
unsigned piece_bits(Element element) { return bits_of(element) >= 16 ? 16 : 8; }

template <typename Word>
void scatter_lanes(const std::byte* lanes, std::size_t shift, std::uint64_t mask,
                   const Fragment& fragment, std::uint64_t* first) {
  for (std::size_t lane = 0; lane < warp_size; ++lane) {
    first[fragment.lane_places[lane]] =
        (read_unaligned<Word>(lanes + lane * sizeof(Word)) >> shift) & mask;
  }
}

}  // namespace

std::size_t Fragment::register_count() const {
  return value_places.size() / cells_per_register(element);
}

Fragment tiled_fragment(Element element, const Tiling& tiling) {
  const unsigned down = std::min(tiling.band, tiling.lines) / 8;
  const unsigned along = tiling.length / (4 * tiling.run);
  const auto place = [&](unsigned lane, unsigned i) {
    const unsigned tile = i / tiling.run;
    const unsigned line = (tile / (down * along) * down + tile % down) * 8 + lane / 4;
    const unsigned cell = (tile / down % along * 4 + lane % 4) * tiling.run + i % tiling.run;
    return tiling.is_transposed ? cell * tiling.lines + line : line * tiling.length + cell;
  };
  return fragment_from(element, tiling.lines * tiling.length / warp_size, place);
}

Tiling factor_tiling(Element element, unsigned lines, unsigned length, unsigned band) {
  return {lines, length, cells_per_register(element), band};
}

Tiling sum_tiling(unsigned rows, unsigned columns) { return {rows, columns, 2}; }

Fragment quartered_a(bool is_by_rows) {
  return fragment_from(Element::F16, 4, [&](unsigned lane, unsigned i) {
    const unsigned row = quarter_of(lane) * 8 + first_line_of(lane) + (is_by_rows ? lane % 4 : i);
    return row * 4 + (is_by_rows ? i : lane % 4);
  });
}

Fragment quartered_b(bool is_by_columns) {
  return fragment_from(Element::F16, 4, [&](unsigned lane, unsigned i) {
    const unsigned column = first_line_of(lane) + (is_by_columns ? lane % 4 : i);
    return column * 16 + quarter_of(lane) * 4 + (is_by_columns ? i : lane % 4);
  });
}

Fragment quartered_sums(Element element) {
  return fragment_from(element, 8, [&](unsigned lane, unsigned i) {
    const bool is_f16 = element == Element::F16;
    const unsigned row = is_f16 ? lane % 4 : (lane & 1) + (i & 2);
    const unsigned column = is_f16 ? i : (lane & 2) + (i & 5);
    return (quarter_of(lane) * 8 + first_line_of(lane) + row) * 8 + column;
  });
}

std::vector<std::uint8_t> quartered_positions() {
  std::vector<std::uint8_t> positions(std::size_t{32} * 4);
  for (std::size_t cell = 0; cell < positions.size(); ++cell) {
    positions[cell] = static_cast<std::uint8_t>(cell / 32 * 4 + cell % 4);
  }
  return positions;
}

Cells read_fragment(Warp& warp, const Fragment& fragment) {
  const unsigned bits = cell_bits(fragment.element);
  const unsigned per_register = cells_per_register(fragment.element);
  const std::uint64_t mask = UINT64_MAX >> (64 - bits);
  Cells cells(fragment.cell_count());
  for (std::size_t i = 0; i < fragment.value_places.size(); ++i) {
    const std::byte* lanes = warp.at(fragment.slots[i / per_register]);
    const std::size_t shift = i % per_register * bits;
    std::uint64_t* first = &cells[fragment.value_places[i]];
    if (bits == 64) {
      scatter_lanes<std::uint64_t>(lanes, shift, mask, fragment, first);
    } else {
      scatter_lanes<std::uint32_t>(lanes, shift, mask, fragment, first);
    }
  }
  return cells;
}

void write_fragment(Warp& warp, const Fragment& fragment, const Cells& cells) {
  const unsigned bits = cell_bits(fragment.element);
  const unsigned per_register = cells_per_register(fragment.element);
  for (std::size_t r = 0; r < fragment.slots.size(); ++r) {
    std::array<std::uint64_t, warp_size> words{};
    for (unsigned i = 0; i < per_register; ++i) {
      const std::size_t value = (r * per_register + i) % fragment.value_places.size();
      const std::uint64_t* first = &cells[fragment.value_places[value]];
      for (std::size_t lane = 0; lane < warp_size; ++lane) {
        words[lane] |= first[fragment.lane_places[lane]] << (i * bits);
      }
    }
    std::byte* lanes = warp.at(fragment.slots[r]);
    if (bits == 64) {
      write_unaligned(lanes, words);
      continue;
    }
    for (std::size_t lane = 0; lane < warp_size; ++lane) {
      write_unaligned(lanes + 4 * lane, static_cast<std::uint32_t>(words[lane]));
    }
  }
}

unsigned selector_count(const Product& product) {
  const unsigned indices_per_row = product.terms * bits_of(product.a) / piece_bits(product.a);
  return 32 / indices_per_row;
}

std::vector<std::uint8_t> read_positions(const Site& site, const Product& product,
                                         Metadata metadata) {
  const unsigned bits = bits_of(product.a);
  const unsigned piece = piece_bits(product.a);
  const unsigned first_holder = metadata.selector * 4 / selector_count(product);
  // Rows r and r + 8 alternate in the lanes' metadata words, by halves or by whole words.
  const unsigned indices_per_turn = piece == 16 ? 8 : 16;
  std::vector<std::uint8_t> positions;
  for (unsigned row = 0; row < product.rows; ++row) {
    for (unsigned term = 0; term < product.terms; ++term) {
      const unsigned kept = term * bits / piece;
      const unsigned turn = kept / indices_per_turn * 2 + row / 8;
      const unsigned field = turn * indices_per_turn + kept % indices_per_turn;
      const unsigned lane = row % 8 * 4 + first_holder + field / 16;
      const auto indices = site.warp.get<std::uint32_t>(metadata.slot, lane) >> (field % 16 * 2);
      if (bits > piece && indices % 16 != 0b0100 && indices % 16 != 0b1110) {
        refuse_at(
            site,
            "the metadata of a sparse tf32 matrix splits an element, so the result is undefined");
      }
      const unsigned chosen = kept / 2 * 4 + indices % 4;
      positions.push_back(static_cast<std::uint8_t>((chosen * piece + term * bits % piece) / bits));
    }
  }
  return positions;
}

}  // namespace ptxstep::ptx::matrix
