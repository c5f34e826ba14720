#pragma once

// Device memory at the recorded addresses, so that pointers to it need no rewriting.

#include <algorithm>
#include <vector>

#include "driver.hpp"
#include "files.hpp"
#include "recording.hpp"

/// Memory is copied in pieces of this size, so that it need not fit in the host's.
constexpr std::uint64_t piece_size = 4 << 20;

/// The ranges widened to multiples of `alignment`, in order, with those that touch made one.
inline std::vector<Range> cover(std::vector<Range> ranges, std::uint64_t alignment) {
  std::sort(ranges.begin(), ranges.end(), [](Range a, Range b) { return a.begin < b.begin; });
  std::vector<Range> merged;
  for (const Range range : ranges) {
    const std::uint64_t begin = range.begin / alignment * alignment;
    if (merged.empty() || begin > merged.back().end) {
      merged.push_back({begin, begin});
    }
    merged.back().end =
        std::max(merged.back().end, (range.end + alignment - 1) / alignment * alignment);
  }
  return merged;
}

inline std::vector<Range> allocations_of(const Launch& launch) {
  std::vector<Range> ranges;
  for (const Buffer& buffer : launch.buffers) {
    if (buffer.symbol == nullptr && buffer.size != 0) {
      ranges.push_back({buffer.address, buffer.address + buffer.size});
    }
  }
  return ranges;
}

/// False if something else in this process is in the way. Call it before loading any code.
inline bool reserve_addresses(const std::vector<const Launch*>& launches) {
  // The driver honours a requested address only for spans aligned to this.
  constexpr std::uint64_t alignment = 32 << 20;
  std::vector<Range> all;
  for (const Launch* launch : launches) {
    const std::vector<Range> ranges = allocations_of(*launch);
    all.insert(all.end(), ranges.begin(), ranges.end());
  }
  for (const Range range : cover(all, alignment)) {
    CUdeviceptr given = 0;
    if (DRIVER(cuMemAddressReserve)(&given, range.size(), 0, range.begin, 0) != CUDA_SUCCESS ||
        given != range.begin) {
      return false;
    }
  }
  return true;
}

/// Memory under one launch's buffers and nowhere else, so that a stray access still faults. It
/// comes in large pages, whose spare bytes hold a pattern that shows a stray store.
class Mappings {
 public:
  Mappings(CUdevice device, const std::vector<Range>& buffers) {
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties.location.id = device;
    std::size_t page_size = 0;
    CHECKED(cuMemGetAllocationGranularity, &page_size, &properties,
            CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    for (const Range range : cover(buffers, page_size)) {
      map(range, properties);
    }
    for (Mapping& mapping : mappings_) {
      find_spare_bytes(mapping, buffers);
    }
  }

  /// The first spare byte that the kernel changed, or 0.
  std::uint64_t first_stray_store() const {
    static const Bytes intact(piece_size, pattern);
    for (const Mapping& mapping : mappings_) {
      for (const Range spare : mapping.spare) {
        for (std::uint64_t at = spare.begin; at < spare.end; at += piece_size) {
          Bytes bytes(std::min(piece_size, spare.end - at));
          CHECKED(cuMemcpyDtoH, bytes.data(), at, bytes.size());
          if (!std::equal(bytes.begin(), bytes.end(), intact.begin())) {
            return at + (std::mismatch(bytes.begin(), bytes.end(), intact.begin()).first -
                         bytes.begin());
          }
        }
      }
    }
    return 0;
  }

  /// Not a destructor, because after a fault every call to the driver fails.
  void release() const {
    for (const Mapping& mapping : mappings_) {
      CHECKED(cuMemUnmap, mapping.range.begin, mapping.range.size());
      CHECKED(cuMemRelease, mapping.memory);
    }
  }

 private:
  static constexpr unsigned char pattern = 0xA5;

  struct Mapping {
    Range range;
    CUmemGenericAllocationHandle memory;
    std::vector<Range> spare;
  };

  void map(Range range, const CUmemAllocationProp& properties) {
    CUmemGenericAllocationHandle memory = 0;
    const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CHECKED(cuMemCreate, &memory, range.size(), &properties, 0);
    CHECKED(cuMemMap, range.begin, range.size(), 0, memory, 0);
    CHECKED(cuMemSetAccess, range.begin, range.size(), &access, 1);
    CHECKED(cuMemsetD8, range.begin, pattern, range.size());
    CHECKED(cuStreamSynchronize, nullptr);
    mappings_.push_back({range, memory, {}});
  }

  static void find_spare_bytes(Mapping& mapping, const std::vector<Range>& buffers) {
    std::uint64_t at = mapping.range.begin;
    for (const Range used : cover(buffers, 1)) {
      if (used.begin >= at && used.end <= mapping.range.end) {
        if (used.begin > at) {
          mapping.spare.push_back({at, used.begin});
        }
        at = used.end;
      }
    }
    if (at < mapping.range.end) {
      mapping.spare.push_back({at, mapping.range.end});
    }
  }

  std::vector<Mapping> mappings_;
};
