#pragma once

#include <optional>
#include <span>

#include "ptx/events/access.hpp"
#include "ptx/exec/machine/fault.hpp"

// A block's tensor memory: 128 lanes of 512 columns, whose cells have 32 bits.

namespace ptxstep::ptx::matrix {

struct TensorCell {
  std::uint32_t lane = 0;
  std::uint32_t column = 0;

  static TensorCell at(std::uint32_t address) { return {address >> 16, address & 0xFFFFU}; }
  TensorCell plus(std::uint32_t lanes, std::uint32_t columns) const {
    return {lane + lanes, column + columns};
  }
};

/// The blocks that an instruction with that .cta_group works on. Faults if there is no such pair.
std::span<BlockState> blocks_of_group(const Site& site, std::uint32_t size);

/// Returns the first of `count` free columns, which it allocates, if there are as many in a row.
std::optional<std::uint32_t> try_to_allocate(const Site& site, std::uint32_t count);
void deallocate(const Site& site, TensorCell first, std::uint32_t count);

/// Returns the host pointer for `count` cells of one column. Faults unless they are allocated.
std::byte* locate_cells(const Site& site, BlockState& block, const Access& access, TensorCell first,
                        std::uint32_t count);

/// Likewise for one cell for each lane of the warp, which can reach only its own quarter.
std::array<std::byte*, warp_size> locate_warps_cells(
    const Op& op, Warp& warp, const Access& access, const std::array<TensorCell, warp_size>& cells);

}  // namespace ptxstep::ptx::matrix
