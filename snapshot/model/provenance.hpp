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
  std::optional<DeviceAddress> from;  ///< Set for a device-to-device copy.
};

/// Past this many transfers between two launches, a chained replay uses only recorded contents.
constexpr std::size_t max_transfers = 4096;

/// Where a captured launch occurred in its program.
struct Provenance {
  std::optional<std::uint64_t> sequence;    ///< Its number among all the program's launches.
  std::optional<std::uint64_t> graph_node;  ///< Its place in its graph's order.
  std::vector<std::string> call_site;       ///< Host frames, the innermost first.
  std::vector<Transfer> transfers;          ///< Those since the previous recorded launch.
  std::vector<std::string> log;  ///< For a launch that set off a trigger: the calls before it.
};

}  // namespace ptxstep
