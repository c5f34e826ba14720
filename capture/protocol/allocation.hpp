#pragma once

#include <string>
#include <vector>

#include "snapshot/model/launch.hpp"

namespace ptxstep {

/// How a program obtained some memory, which decides how the memory can be read.
enum class MemorySource {
  Plain,         ///< cuMemAlloc.
  Host,          ///< Pinned or managed memory that the driver allocated.
  Registered,    ///< Host memory that the program pinned after allocating it.
  Mapping,       ///< cuMemMap.
  Pool,          ///< From a stream-ordered memory pool.
  Graph,         ///< A graph's allocation that outlives the graph's launch.
  GraphScratch,  ///< A graph's allocation that the same graph frees.
  Variable,      ///< A module's variable.
  External,      ///< Imported from another process or API.
  Graphics,      ///< A graphics resource, for as long as it is mapped.
  Array,         ///< A CUDA array. It has no address, so the guest makes one up.
  Unreadable,    ///< A multicast mapping, or another device's registers.
};

/// One allocation, mapping or module variable of a captured program.
struct Allocation {
  static constexpr int on_host = -1;

  DeviceAddress address;
  std::uint64_t size = 0;
  MemoryKind kind = MemoryKind::Device;
  MemorySource source = MemorySource::Plain;
  std::uint64_t id = 0;  ///< Differs between allocations that reuse an address.
  int device = on_host;
  std::string symbol;
  bool is_shared = false;  ///< Another process may write it.

  /// The allocation exists for the launches numbered in [first_launch, end_launch).
  std::uint64_t first_launch = 0;
  std::uint64_t end_launch = UINT64_MAX;

  // These describe a mapping.
  std::uint64_t reservation = 0;  ///< The reserved range's start, or a variable's module.
  std::uint64_t physical = 0;     ///< The same for all mappings of one allocation.
  std::uint64_t physical_offset = 0;
  std::uint64_t open_to = UINT64_MAX;  ///< A bit for each GPU that has access.

  DeviceAddress end() const { return address + size; }
  bool holds(DeviceAddress byte) const { return byte - address < size; }
  bool is_open_to(int gpu) const { return (open_to >> (gpu % 64) & 1U) != 0; }
  friend bool operator==(const Allocation&, const Allocation&) = default;
};

/// Merges a module's variables into a few ranges. A library's module has hundreds, side by side.
std::vector<Allocation> spans_of(std::vector<Allocation> variables);

}  // namespace ptxstep
