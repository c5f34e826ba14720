#pragma once

#include "ptx/exec/machine/access.hpp"

// The copies and reductions of asynchronous instructions, on host pointers from `locate`.

namespace ptxstep::ptx {

/// Bulk copies move memory in aligned pieces of this many bytes.
constexpr std::uint32_t bulk_piece_bytes = 16;

/// Faults for a size that no block's shared memory could hold, before any work is spent on it.
void check_bulk_size(const Site& site, std::uint64_t size);

void copy_located(const Site& site, std::byte* to, const std::byte* from, std::size_t size);

/// Reduces each element of `from` into the matching element of `to`. `modes` has the type, the
/// space of `to`, and a math::Reduction.
void reduce_located(std::byte* to, const std::byte* from, std::size_t size, const Modes& modes);

/// Tells an mbarrier that the thread's latest signalled accesses, of that many bytes, are done.
void signal_bytes(const Site& site, Space space, std::uint64_t mbarrier, std::uint32_t bytes);

}  // namespace ptxstep::ptx
