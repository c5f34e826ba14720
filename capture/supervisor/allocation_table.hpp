#pragma once

#include <map>
#include <optional>
#include <vector>

#include "capture/protocol/allocation.hpp"

namespace ptxstep {

/// A captured process's memory, as its guest has listed it.
class AllocationTable {
 public:
  /// Each replaces what was at its address, and one with no size only removes that.
  void apply(const std::vector<Allocation>& changes);

  /// What a kernel on `device` finds at that address. A program that maps memory itself may lay one
  /// array across many mappings, so those that adjoin in one reservation come as one allocation.
  std::optional<Allocation> find(DeviceAddress address, int device) const;
  /// The mappings that make such an allocation up, or else the one that it is or lies in.
  std::vector<Allocation> pieces_of(const Allocation& allocation) const;
  /// An address in each.
  std::vector<DeviceAddress> starts() const;

  /// Two addresses in these at which the same memory is mapped, if there are any.
  std::optional<std::pair<DeviceAddress, DeviceAddress>> find_alias(
      const std::vector<Allocation>& allocations) const;

  /// The aligned words among `bytes` that point near where the process has ever had memory. Safe
  /// from many threads.
  std::vector<DeviceAddress> possible_pointers(ByteSpan bytes) const;
  /// For memory that is not listed, such as a module's variables.
  void add_stretch(DeviceAddress address, std::uint64_t size);

 private:
  using Entries = std::map<DeviceAddress, Allocation>;

  Entries::const_iterator holder_of(DeviceAddress address) const;

  Entries entries_;
  std::map<std::uint64_t, std::uint64_t> stretch_ends_;
};

}  // namespace ptxstep
