#pragma once

#include <cstdint>
#include <string>

#include "base/geometry.hpp"

namespace ptxstep {

/// Counts the changes to a program's own pools. The host runs ahead of the GPU, so a launch must be
/// matched with the pool as it was when the launch was made.
using PoolTime = std::uint64_t;

/// A segment that a pool took from the driver, or a block of one that it gave to the program.
struct PoolRange {
  DeviceAddress address;
  std::uint64_t size = 0;
  bool is_segment = false;
  PoolTime born = 0;
  PoolTime freed = UINT64_MAX;
  std::string name{};  ///< What the program calls a block, if it has said.

  DeviceAddress end() const { return address + size; }
  bool holds(DeviceAddress byte) const { return byte - address < size; }
  bool exists_at(PoolTime time) const { return born <= time && time < freed; }
};

}  // namespace ptxstep
