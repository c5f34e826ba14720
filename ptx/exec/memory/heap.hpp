#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

namespace ptxstep::ptx {

class MappedRegion;

/// The heap of the device's malloc during one launch. Each allocation is a region far from all
/// others, and no address is used twice, so that overruns and uses after free fault.
class Heap {
 public:
  Heap();
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;
  ~Heap();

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
  std::unordered_map<std::uint64_t, std::unique_ptr<MappedRegion>> live_;  // By number.
  std::vector<std::unique_ptr<MappedRegion>> kept_;
  std::uint64_t count_ = 0;
  std::uint64_t used_bytes_ = 0;
};

}  // namespace ptxstep::ptx
