#pragma once

#include <cstdint>
#include <string_view>

#include "base/geometry.hpp"

namespace ptxstep::ptx {

/// All that a special register can depend on.
struct ThreadPlace {
  Dim3 grid_size;
  Dim3 cluster_size;
  Dim3 block_size;
  Dim3 block;
  std::uint32_t thread = 0;  ///< The thread's linear index in its block.
  bool has_cluster = false;
  std::uint32_t dynamic_shared_bytes = 0;
  std::uint32_t total_shared_bytes = 0;
  std::uint64_t grid_workspace = 0;  ///< Where a cooperative grid keeps its barrier.
  std::uint32_t multiprocessors = 1;
  std::uint32_t resident_warps = 0;  ///< The most in one multiprocessor.
};

/// The position of the first block of the grid's cluster `number`.
Dim3 first_block_of(const ThreadPlace& place, std::uint64_t number);

/// A register whose value is fixed for a thread's life.
struct SpecialRegister {
  std::string_view name;
  /// `vector` is set for a register with the components .x, .y and .z, and `scalar` otherwise.
  std::uint32_t (*scalar)(const ThreadPlace&) = nullptr;
  Dim3 (*vector)(const ThreadPlace&) = nullptr;
  bool is_arbitrary = false;  ///< A GPU may well give another value.
};

const SpecialRegister* find_special_register(std::string_view name);
/// %pm0 to %pm7 and their 64-bit forms, which count only under a profiler.
bool is_performance_counter(std::string_view name);
/// Whether `name` is a special register of the ISA that the CPU does not implement.
bool is_other_special_register(std::string_view name);

}  // namespace ptxstep::ptx
