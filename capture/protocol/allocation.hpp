#pragma once

#include <string>
#include <vector>

#include "snapshot/model/launch.hpp"

namespace ptxstep {

/// How a program came by some memory, which decides how it can be read.
enum class MemorySource {
  Plain,         ///< cuMemAlloc.
  Host,          ///< Pinned or managed memory that the driver allocated.
  Registered,    ///< The host's own, pinned afterwards.
  Mapping,       ///< cuMemMap.
  Pool,          ///< Stream-ordered.
  Graph,         ///< A graph's allocation that outlives the graph's launch.
  GraphScratch,  ///< One that the same graph frees.
  Variable,      ///< A module's.
  External,      ///< Another process's or API's.
  Graphics,      ///< A graphics API's, for as long as it is mapped.
  Unreadable,    ///< Several GPUs' at once, or another device's registers.
};

/// One allocation, mapping or module variable of a captured program.
struct Allocation {
  static constexpr int on_host = -1;

  DeviceAddress address;
  std::uint64_t size = 0;
  MemoryKind kind = MemoryKind::Device;
  MemorySource source = MemorySource::Plain;
  std::uint64_t id = 0;  ///< Tells it from an earlier one at the same address.
  int device = on_host;
  std::string symbol;
  bool is_shared = false;  ///< Another process may write it.

  /// It exists for the launches whose sequence numbers lie from the first up to the second.
  std::uint64_t first_launch = 0;
  std::uint64_t end_launch = UINT64_MAX;

  // Of a mapping.
  std::uint64_t reservation = 0;  ///< Where its reserved range starts. A variable has its module.
  std::uint64_t physical = 0;     ///< The same for all mappings of one allocation.
  std::uint64_t physical_offset = 0;
  std::uint64_t open_to = UINT64_MAX;  ///< A bit for each GPU that has access.

  DeviceAddress end() const { return address + size; }
  bool holds(DeviceAddress byte) const { return byte - address < size; }
  bool is_open_to(int gpu) const { return (open_to >> (gpu % 64) & 1U) != 0; }
  friend bool operator==(const Allocation&, const Allocation&) = default;
};

/// The few stretches that hold a module's variables. A library's module has hundreds, side by side.
std::vector<Allocation> spans_of(std::vector<Allocation> variables);

}  // namespace ptxstep
