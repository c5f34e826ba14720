#pragma once

#include <map>

#include "capture/record/buffer_names.hpp"
#include "capture/record/guest.hpp"

namespace ptxstep {

/// Keeps a page somewhere. It is called from many threads.
using PageStore = std::function<Blob::Page(std::uint64_t, ByteSpan)>;

/// Follows a program's memory from launch to launch, saving each page when it is first seen.
class MemoryTracker {
 public:
  /// With `all_memory`, every launch is taken to reach every allocation.
  MemoryTracker(PageStore store, bool all_memory)
      : store_(std::move(store)), all_memory_(all_memory) {}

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
  void refresh(Guest& guest, Tracked& tracked);

  PageStore store_;
  bool all_memory_;
  std::map<DeviceAddress, Tracked> tracked_;
  BufferNames names_;
};

}  // namespace ptxstep
