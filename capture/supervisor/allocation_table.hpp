#pragma once

#include <map>
#include <optional>
#include <vector>

#include "capture/protocol/allocation.hpp"

namespace ptxstep {

/// A captured process's memory, as its guest has listed it.
class AllocationTable {
 public:
  /// Each change replaces the allocation at its address. A change of size 0 only removes it.
  void apply(const std::vector<Allocation>& changes);

  /// Returns the allocation that a kernel on `device` finds at the address. A program may lay one
  /// array across many mappings, so adjacent mappings in one reservation are returned as one.
  std::optional<Allocation> find(DeviceAddress address, int device) const;
  /// Returns the mappings that make up a result of `find`, or else the allocation that holds it.
  std::vector<Allocation> pieces_of(const Allocation& allocation) const;
  /// Returns the start address of each allocation.
  std::vector<DeviceAddress> starts() const;

  /// Returns two addresses in `allocations` that map the same physical memory, if there are any.
  std::optional<std::pair<DeviceAddress, DeviceAddress>> find_alias(
      const std::vector<Allocation>& allocations) const;

  /// The aligned words among `bytes` that point near where the process has ever had memory. Safe
  /// from many threads.
  std::vector<DeviceAddress> possible_pointers(ByteSpan bytes) const;
  /// Makes `possible_pointers` cover memory that is not listed, such as a module's variables.
  void add_stretch(DeviceAddress address, std::uint64_t size);

 private:
  using Entries = std::map<DeviceAddress, Allocation>;

  Entries::const_iterator holder_of(DeviceAddress address) const;

  Entries entries_;
  std::map<std::uint64_t, std::uint64_t> stretch_ends_;
};

}  // namespace ptxstep
