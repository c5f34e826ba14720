#pragma once

#include <unordered_map>

#include "capture/guest/following_kernel.hpp"
#include "capture/guest/guarded_memory.hpp"
#include "capture/guest/operator_work.hpp"
#include "capture/scan/scan_plan.hpp"
#include "harness/gpu/driver.hpp"

namespace ptxstep {

/// The scan kernel and its memory in one of the program's contexts. The host's part stays readable
/// after the context is gone, so this object is never destroyed.
class ScanContext {
 public:
  static constexpr std::size_t max_sites = 32768;

  /// Creates the resources in the current context. Throws DriverError.
  explicit ScanContext(const GpuContext& context);

  bool has_kernel(CUfunction function) const { return kernel_.is(function); }
  std::uint64_t arena_size() const { return arena_size_; }

  /// What the scanner knows of the storage that starts at an address.
  struct Storage {
    std::uint32_t slot = 0;
    std::uint64_t lifetime = 0;  ///< Differs between storages that reuse the address.
    bool has_status = false;
    std::uint64_t bound_epoch = 0;       ///< Its status bounds its values only in this epoch.
    ElementType type = ElementType::U8;  ///< Of the last tensor that filled it.
  };

  // The scanner's lock guards these three. `storage_at` returns null once it runs out of slots.
  Storage* find_storage(DeviceAddress start, std::uint64_t lifetime);
  Storage* storage_at(DeviceAddress start, std::uint64_t lifetime);
  ScanScratch& scratch() { return scratch_; }

  /// `header` has the fields that depend on the operator. See FollowingKernel::launch.
  bool launch(const PlannedScan& scan, ScanHeader header, const OperatorWork& work) const;

  /// Whether a record has been written since the last call.
  bool has_news();
  /// Only its count means anything until its order is set.
  SightingRecord record_of(std::uint32_t site, Sighting kind) const;
  DeviceAddress copies_before(std::uint64_t copy_end, std::uint64_t copy_bytes) const;
  void release_arena(std::uint64_t copy_end);

 private:
  struct alignas(64 * kib) HostPart {
    ScanBoard board;
    std::array<std::array<SightingRecord, sighting_kinds>, max_sites> records;
  };

  FollowingKernel kernel_;
  std::unique_ptr<HostPart> host_ = std::make_unique<HostPart>();
  Owned<void*> registration_ =
      register_host_memory(std::as_writable_bytes(std::span(host_.get(), 1)));
  CUdeviceptr host_on_device_ = device_address_of(host_.get());
  std::uint64_t arena_size_;
  GuardedMemory memory_;

  std::unordered_map<std::uint64_t, Storage> storages_;
  ScanScratch scratch_;
  std::uint32_t last_order_ = 0;
};

}  // namespace ptxstep
