#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

namespace ptxstep::ptx {

class MappedRegion;

/// The heap of the device's malloc. Each allocation is a region far from all
/// others, and no address is used twice, so that overruns and uses after free fault.
class Heap {
 public:
  /// Zero means that the size is not known, and the heap is then larger than programs ask for.
  void set_capacity(std::uint64_t bytes) { capacity_ = bytes; }
  /// Takes over an allocation of an earlier launch.
  void adopt(std::shared_ptr<MappedRegion> allocation);
  /// The allocations that have not been freed, by their numbers.
  const std::map<std::uint64_t, std::shared_ptr<MappedRegion>>& live() const { return live_; }

  /// Returns the allocation's address, or zero if there is no room.
  std::uint64_t allocate(std::uint64_t size);
  /// Frees the live allocation that starts at `address`, or returns false. `keep_host_memory` keeps
  /// its host addresses from being reused, because observers identify memory by them.
  bool release(std::uint64_t address, bool keep_host_memory);

  /// The live allocation that holds `address`, or null.
  MappedRegion* find(std::uint64_t address) const;
  /// Whether `address` is in or beside an allocation, live or freed.
  bool is_near(std::uint64_t address) const;
  bool was_freed(std::uint64_t address) const;

 private:
  std::map<std::uint64_t, std::shared_ptr<MappedRegion>> live_;
  std::vector<std::shared_ptr<MappedRegion>> kept_;
  std::uint64_t capacity_ = 0;
  std::uint64_t count_ = 0;
  std::uint64_t used_bytes_ = 0;
};

}  // namespace ptxstep::ptx
