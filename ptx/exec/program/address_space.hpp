#pragma once

#include <cstdint>

#include "base/bytes.hpp"
#include "ptx/ir/types.hpp"

// Where the CPU puts what has no recorded address. No GPU hands out addresses this high, so they
// never meet a launch's buffers.

namespace ptxstep::ptx {

/// Shared and local addresses are 32-bit offsets, made generic by adding their window. Global,
/// constant and kernel parameter addresses are generic as they are.
constexpr std::uint64_t shared_window = 1ULL << 56;
constexpr std::uint64_t local_window = 2ULL << 56;
constexpr std::uint64_t parameter_window = 3ULL << 56;
constexpr std::uint64_t placed_variables_start = 4ULL << 56;
constexpr std::uint64_t functions_start = 8ULL << 56;
constexpr std::uint64_t heap_start = 16ULL << 56;

/// As on recent GPUs, a block's own shared memory starts after some that the system keeps.
constexpr std::uint64_t reserved_shared_bytes = kib;
constexpr std::uint64_t largest_stack = 512 * kib;
/// Of all a block's warps together. Each register that the PTX uses has room of its own.
constexpr std::uint64_t max_register_bytes = gib;

/// A shared address of another block of the cluster has that block's rank, plus one, above its
/// offset.
constexpr unsigned cluster_rank_shift = 24;

constexpr std::uint64_t shared_offset_of(std::uint64_t address) {
  return address % (1U << cluster_rank_shift);
}

/// The same place in the shared memory of the block with that rank.
constexpr std::uint64_t in_block_of_rank(std::uint64_t shared_address, std::uint32_t rank) {
  return (std::uint64_t{rank} + 1) << cluster_rank_shift | shared_offset_of(shared_address);
}

constexpr std::uint64_t window_of(Space space) {
  if (space == Space::Shared) {
    return shared_window;
  }
  return space == Space::Local ? local_window : 0;
}

/// An address just before a window counts as in it, so that a fault there names the right space.
constexpr Space space_at(std::uint64_t generic_address) {
  switch ((generic_address + (1ULL << 40)) >> 41 << 41) {
    case shared_window:
      return Space::Shared;
    case local_window:
      return Space::Local;
    case parameter_window:
      return Space::Parameter;
    default:
      return Space::Global;
  }
}

}  // namespace ptxstep::ptx
