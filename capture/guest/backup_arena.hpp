#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <vector>

#include "capture/guest/copy_kernel.hpp"

namespace ptxstep {

/// GPU memory of ptxstep's own, to which small inputs are copied just before a launch. A stream
/// runs one launch at a time, so each stream needs one region, which it overwrites again and again.
class BackupArena {
 public:
  static constexpr std::uint64_t slot_size = 8 * mib;

  /// Neighbouring slots, which are free again when nothing holds this.
  struct Region {
    std::size_t first_slot = 0;
    std::size_t slots = 0;
  };

  struct Backup {
    std::shared_ptr<const Region> region;
    std::vector<BackedUpRange> ranges;
  };

  /// For the current context, of that GPU. Throws DriverError.
  explicit BackupArena(CUdevice device);

  /// Lays out all of `needed` that it can, and as many of `wanted` as then fit. `current` is the
  /// region that the stream has, if any. The result is empty if no region is free.
  Backup plan(std::shared_ptr<const Region> current, const std::vector<Allocation>& needed,
              const std::vector<Allocation>& wanted);
  CUresult copy(const CopyKernel& kernel, const Backup& backup, CUstream stream, CUdeviceptr marks,
                std::uint32_t batch) const;

  /// As another process would open it. The caller gives it an id.
  Allocation as_allocation() const;

 private:
  static constexpr std::size_t slot_count = 12;
  /// Before the slots lies a counter for each.
  static constexpr std::uint64_t header_size = 2 * mib;
  static constexpr std::uint64_t size = header_size + slot_count * slot_size;

  std::shared_ptr<const Region> take_region(std::size_t slots);

  CUdevice device_;
  Owned<CUdeviceptr> reservation_;
  Owned<CUdeviceptr> mapping_;
  std::mutex mutex_;
  std::array<std::weak_ptr<const Region>, slot_count> holders_;
};

}  // namespace ptxstep
