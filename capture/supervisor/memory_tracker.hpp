#pragma once

#include <map>

#include "capture/supervisor/allocation_table.hpp"
#include "capture/supervisor/buffer_names.hpp"
#include "capture/supervisor/pool_view.hpp"
#include "capture/supervisor/program_memory.hpp"

namespace ptxstep {

/// Stores a page. It is called from many threads.
using PageStore = std::function<Blob::Page(std::uint64_t, ByteSpan)>;

/// Follows a program's memory on one GPU from launch to launch, saving each page when it is first
/// seen.
class MemoryTracker {
 public:
  /// With `all_memory`, every launch is taken to reach all of every allocation.
  MemoryTracker(AllocationTable& table, int device, BufferNames& names, PageStore store,
                bool all_memory)
      : table_(table),
        device_(device),
        names_(names),
        store_(std::move(store)),
        all_memory_(all_memory) {}

  /// Adds to the launch the module's variables, and every allocation that they or the parameters
  /// lead to, directly or through pointers stored in memory. Of a pool's memory it adds only the
  /// blocks, with their margins. Returns whether another process or GPU may write any of that.
  bool add_reachable(ProgramMemory& memory, const std::vector<Allocation>& variables,
                     const PoolView& pools, Launch& launch);

  /// Returns the current contents of a launch's buffer, or nothing if it has been freed.
  std::optional<Blob> read_again(ProgramMemory& memory, const PoolView& pools,
                                 const Buffer& buffer);

 private:
  struct Tracked {
    Allocation allocation;
    std::string name;
    std::string given_name;  ///< What the program calls it, if it has said.
    Blob contents;
    bool has_been_read = false;
    std::string problem;  ///< Why it could not be read.
    /// For each page, one address in each allocation that it points to.
    std::map<std::uint64_t, std::vector<DeviceAddress>> pointers;
  };

  /// An allocation, or the part of one that is a pool's block.
  struct Target {
    Allocation allocation;
    std::optional<PoolRange> block;
  };
  class Reached;

  std::optional<Target> target_of(DeviceAddress pointer, const PoolView& pools) const;
  Tracked& track(const Target& target);
  void refresh(ProgramMemory& memory, const PoolView& pools, Tracked& tracked);
  std::vector<DeviceAddress> one_pointer_for_each_target(const Allocation& owner,
                                                         const std::vector<DeviceAddress>& words,
                                                         const PoolView& pools) const;
  void add_margins(ProgramMemory& memory, Reached& reached, Launch& launch) const;
  /// Returns why the allocation cannot be saved, or an empty string if it can.
  std::string gap_for(const Allocation& allocation) const;

  AllocationTable& table_;
  int device_;
  BufferNames& names_;
  PageStore store_;
  bool all_memory_;
  std::map<DeviceAddress, Tracked> tracked_;
};

}  // namespace ptxstep
