#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/geometry.hpp"

namespace ptxstep {

/// A write to device memory by a copy or a memset.
struct Transfer {
  DeviceAddress to;
  std::uint64_t size = 0;
  std::optional<DeviceAddress> from;  ///< Of a copy within the device.
};

/// Beyond this many between two launches, a chained replay goes by the recorded contents alone.
constexpr std::size_t max_transfers = 4096;

/// Where a captured launch stood in its program.
struct Provenance {
  std::optional<std::uint64_t> sequence;    ///< Among all of the program's launches.
  std::optional<std::uint64_t> graph_node;  ///< Its place in its graph's order.
  std::vector<std::string> call_site;       ///< Host frames, the innermost first.
  std::vector<Transfer> transfers;          ///< Since the launch recorded before it.
  std::vector<std::string> log;  ///< Of the launch that set off a trigger: what led to it.
};

}  // namespace ptxstep
