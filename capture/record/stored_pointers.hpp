#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <vector>

#include "base/geometry.hpp"

namespace ptxstep {

/// The pointers that the host has copied into device memory. They can be followed without waiting
/// for the GPU, and most tables of pointers get there that way.
class StoredPointers {
 public:
  /// Whatever was wholly within those bytes is replaced.
  void set(DeviceAddress address, std::uint64_t size, std::vector<DeviceAddress> targets) {
    const DeviceAddress end = address + size;
    for (auto table = tables_.lower_bound(address); table != tables_.end() && table->first < end;) {
      table = table->second.end <= end ? tables_.erase(table) : std::next(table);
    }
    if (!targets.empty()) {
      Table& table = tables_[address];
      table.end = std::max(table.end, end);
      table.targets.insert(table.targets.end(), targets.begin(), targets.end());
      std::ranges::sort(table.targets);
      table.targets.erase(std::ranges::unique(table.targets).begin(), table.targets.end());
    }
  }

  std::vector<DeviceAddress> within(DeviceAddress begin, DeviceAddress end) const {
    std::vector<DeviceAddress> targets;
    for (auto table = tables_.lower_bound(begin); table != tables_.end() && table->first < end;
         ++table) {
      targets.insert(targets.end(), table->second.targets.begin(), table->second.targets.end());
    }
    return targets;
  }

 private:
  struct Table {
    DeviceAddress end;
    std::vector<DeviceAddress> targets;
  };
  std::map<DeviceAddress, Table> tables_;
};

}  // namespace ptxstep
