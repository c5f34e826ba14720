#pragma once

#include <map>

#include "capture/record/guest.hpp"
#include "capture/snapshot/writer.hpp"

namespace ptxstep {

/// Follows a program's memory from launch to launch, saving each page when it is first seen.
class MemoryTracker {
 public:
  /// With `all_memory`, every launch is taken to reach every allocation.
  MemoryTracker(SnapshotWriter& writer, bool all_memory)
      : writer_(writer), all_memory_(all_memory) {}

  /// Adds to the launch the module's variables, and every allocation that they or the parameters
  /// lead to, directly or through pointers stored in memory.
  void add_reachable(Guest& guest, const std::vector<Allocation>& variables, Launch& launch);

  /// What one of the launch's buffers holds now.
  Blob read_again(Guest& guest, const Buffer& buffer);

 private:
  struct Tracked {
    Allocation allocation;
    std::string name;
    Blob contents;
    std::vector<Digest> read_state;
    /// For each page, one address in each allocation that it points to.
    std::map<std::uint64_t, std::vector<DeviceAddress>> pointers;
  };

  Tracked& track(const Allocation& allocation);
  std::string new_name(const Allocation& allocation);
  void refresh(Guest& guest, Tracked& tracked);

  SnapshotWriter& writer_;
  bool all_memory_;
  std::map<DeviceAddress, Tracked> tracked_;
  std::map<std::string, int> name_uses_;
};

}  // namespace ptxstep
