#pragma once

#include <map>
#include <vector>

#include "harness/gpu/driver.hpp"

namespace ptxstep {

struct AddressRange {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  std::uint64_t size() const { return end - begin; }
  bool overlaps(const AddressRange& other) const { return begin < other.end && other.begin < end; }
  friend auto operator<=>(const AddressRange&, const AddressRange&) = default;
};

/// Returns the ranges widened to multiples of `alignment`, sorted, and merged where they touch.
std::vector<AddressRange> aligned_cover(std::vector<AddressRange> ranges, std::uint64_t alignment);

/// The parts of `ranges` that are not in `holes`. Both are in order, with no overlaps.
std::vector<AddressRange> subtract(const std::vector<AddressRange>& ranges,
                                   const std::vector<AddressRange>& holes);

/// Something else in this process lies at an address that a launch needs.
class AddressTakenError : public SystemError {
 public:
  using SystemError::SystemError;
};

/// Device memory at addresses of our choosing.
class AddressSpace {
 public:
  explicit AddressSpace(CUdevice device);

  /// Maps memory under `buffers` and nowhere else, so that a stray access still faults. Returns the
  /// ranges that were newly mapped: the rest keep their contents.
  std::vector<AddressRange> map_only(const std::vector<AddressRange>& buffers);

  /// The memory that is mapped around the buffers, because mappings are made of large pages.
  const std::vector<AddressRange>& redzone() const { return slack_; }

 private:
  void reserve(const AddressRange& range);
  void map(const AddressRange& range);

  CUmemAllocationProp properties_{};
  std::size_t granularity_ = 0;
  std::map<AddressRange, Owned<CUdeviceptr>> reservations_;
  std::map<AddressRange, Owned<CUdeviceptr>> mappings_;
  std::vector<AddressRange> slack_;
};

}  // namespace ptxstep
