#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

namespace ptxstep::ptx {

class MappedRegion;

/// What the device's malloc hands out during one launch. Each allocation is a region far from all
/// others, and no address is used twice, so that overruns and uses after free fault.
class Heap {
 public:
  Heap();
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;
  ~Heap();

  /// Zero if there is no room.
  std::uint64_t allocate(std::uint64_t size);
  /// False unless a live allocation starts there. With `keep_host_memory`, its host addresses are
  /// not used again either, for the sake of those who know memory by them.
  bool release(std::uint64_t address, bool keep_host_memory);

  /// The live allocation that holds `address`, or null.
  MappedRegion* find(std::uint64_t address) const;
  /// Whether it is in or beside some allocation, live or not.
  bool is_near(std::uint64_t address) const;
  bool was_freed(std::uint64_t address) const;

 private:
  std::unordered_map<std::uint64_t, std::unique_ptr<MappedRegion>> live_;  // By number.
  std::vector<std::unique_ptr<MappedRegion>> kept_;
  std::uint64_t count_ = 0;
  std::uint64_t used_bytes_ = 0;
};

}  // namespace ptxstep::ptx
