#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <vector>

#include "capture/guest/copy_kernel.hpp"
#include "capture/guest/guarded_memory.hpp"

namespace ptxstep {

/// GPU memory of ptxstep's own, to which small inputs are copied just before a launch. A stream
/// runs one launch at a time, so each stream needs one region, which it overwrites again and again.
class BackupArena {
 public:
  static constexpr std::uint64_t slot_size = 8 * mib;

  /// Adjacent slots, which are free again when the last pointer to the region is dropped.
  struct Region {
    std::size_t first_slot = 0;
    std::size_t slots = 0;
  };

  struct Backup {
    std::shared_ptr<const Region> region;
    std::vector<BackedUpRange> ranges;
  };

  /// Allocates in the current context, which must be on `device`. Throws DriverError.
  explicit BackupArena(CUdevice device);

  /// Lays out as much of `needed` as possible, and as much of `wanted` as then fits. `current` is
  /// the stream's region, if any. The result is empty if no region is free.
  Backup plan(std::shared_ptr<const Region> current, const std::vector<Allocation>& needed,
              const std::vector<Allocation>& wanted);
  CUresult copy(const CopyKernel& kernel, const Backup& backup, CUstream stream, CUdeviceptr marks,
                std::uint32_t batch) const;

  /// Describes the arena so that another process can open it. The caller assigns the id.
  Allocation as_allocation() const;

 private:
  static constexpr std::size_t slot_count = 12;
  /// The header holds a counter for each slot.
  static constexpr std::uint64_t header_size = 2 * mib;
  static constexpr std::uint64_t size = header_size + slot_count * slot_size;

  std::shared_ptr<const Region> take_region(std::size_t slots);

  CUdevice device_;
  GuardedMemory memory_;
  std::mutex mutex_;
  std::array<std::weak_ptr<const Region>, slot_count> holders_;
};

}  // namespace ptxstep
