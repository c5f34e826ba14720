#pragma once

#include <cstdint>

#include "base/bytes.hpp"
#include "ptx/ir/types.hpp"

// The addresses that the CPU gives to memory with no recorded address. No GPU hands out addresses
// this high, so they never overlap a launch's buffers.

namespace ptxstep::ptx {

/// Shared and local addresses are 32-bit offsets, made generic by adding their window. Global,
/// constant and kernel parameter addresses are generic as they are.
constexpr std::uint64_t shared_window = 1ULL << 56;
constexpr std::uint64_t local_window = 2ULL << 56;
constexpr std::uint64_t parameter_window = 3ULL << 56;
constexpr std::uint64_t placed_variables_start = 4ULL << 56;
constexpr std::uint64_t functions_start = 8ULL << 56;
constexpr std::uint64_t heap_start = 16ULL << 56;

/// As on recent GPUs, this much shared memory is reserved for the system, before the block's own.
constexpr std::uint64_t reserved_shared_bytes = kib;
constexpr std::uint64_t largest_stack = 512 * kib;
/// The limit for all of a block's warps together. Every PTX register in use has its own storage.
constexpr std::uint64_t max_register_bytes = gib;

/// A shared address in another block of the cluster holds that block's rank plus one in the bits
/// from this one up, and the offset in the bits below.
constexpr unsigned cluster_rank_shift = 24;

constexpr std::uint64_t shared_offset_of(std::uint64_t address) {
  return address % (1U << cluster_rank_shift);
}

/// Returns the address with the same offset in the shared memory of block `rank`.
constexpr std::uint64_t in_block_of_rank(std::uint64_t shared_address, std::uint32_t rank) {
  return (std::uint64_t{rank} + 1) << cluster_rank_shift | shared_offset_of(shared_address);
}

/// On a GPU, a block's own shared addresses hold its rank too, and code for pairs of blocks clears
/// one bit to reach the pair's first. In such a kernel, those bits hold this number plus the rank.
constexpr std::uint64_t first_paired_rank = 64;

constexpr std::uint64_t in_paired_block(std::uint64_t shared_address, std::uint32_t rank) {
  return (first_paired_rank + rank) << cluster_rank_shift | shared_offset_of(shared_address);
}

/// The rank that a shared address names. It is beyond every cluster's if the address names none.
constexpr std::uint64_t rank_named_by(std::uint64_t shared_address) {
  const std::uint64_t upper = shared_address >> cluster_rank_shift;
  return upper >= first_paired_rank ? upper - first_paired_rank : upper - 1;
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
