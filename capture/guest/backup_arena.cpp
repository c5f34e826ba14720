#include "capture/guest/backup_arena.hpp"

#include <algorithm>

namespace ptxstep {
namespace {

/// Unmapped space on each side of the arena, so that an overrun that would have faulted still does.
constexpr std::uint64_t arena_guard_size = 16 * gib;
constexpr std::uint64_t backup_alignment = 256;

Owned<CUdeviceptr> reserve_addresses(std::uint64_t size) {
  CUdeviceptr address = 0;
  driver().cuMemAddressReserve(&address, size, 0, 0, 0);
  return {address, driver().cuMemAddressFree, size};
}

Owned<CUdeviceptr> map_exportable_memory(CUdeviceptr address, std::uint64_t size, CUdevice device) {
  const CUmemAllocationProp properties{
      .type = CU_MEM_ALLOCATION_TYPE_PINNED,
      .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
      .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
  CUmemGenericAllocationHandle handle = 0;
  driver().cuMemCreate(&handle, size, &properties, 0);
  const Owned<CUmemGenericAllocationHandle> memory(handle, driver().cuMemRelease);
  return map_memory(address, size, handle, device);
}

}  // namespace

BackupArena::BackupArena(CUdevice device)
    : device_(device),
      reservation_(reserve_addresses(size + 2 * arena_guard_size)),
      mapping_(map_exportable_memory(reservation_.get() + arena_guard_size, size, device)) {
  const Owned<CUstream> stream = make_stream();
  driver().cuMemsetD2D32Async(mapping_.get(), 4 * slot_count, 0, slot_count, 1, stream.get());
  driver().cuStreamSynchronize(stream.get());
}

Allocation BackupArena::as_allocation() const {
  return {.address = {mapping_.get()},
          .size = size,
          .source = MemorySource::Mapping,
          .device = device_};
}

std::shared_ptr<const BackupArena::Region> BackupArena::take_region(std::size_t slots) {
  const std::lock_guard lock(mutex_);
  const auto free = std::ranges::search_n(
      holders_, static_cast<std::ptrdiff_t>(slots), true, {},
      [](const std::weak_ptr<const Region>& holder) { return holder.expired(); });
  if (free.empty()) {
    return nullptr;
  }
  auto region = std::make_shared<const Region>(
      Region{static_cast<std::size_t>(free.begin() - holders_.begin()), slots});
  std::ranges::fill(free, region);
  return region;
}

BackupArena::Backup BackupArena::plan(std::shared_ptr<const Region> current,
                                      const std::vector<Allocation>& needed,
                                      const std::vector<Allocation>& wanted) {
  Backup backup;
  std::uint64_t used = 0;
  const auto add_within = [&](const std::vector<Allocation>& parts, std::uint64_t limit) {
    for (const Allocation& part : parts) {
      if (fits_within(used, part.size, limit) && backup.ranges.size() < CopyKernel::max_ranges) {
        backup.ranges.push_back({part.address, part.size, used});
        used += align_up(part.size, backup_alignment);
      }
    }
  };
  add_within(needed, slot_count * slot_size);
  add_within(wanted, std::max(slot_size, align_up(used, slot_size)));
  if (backup.ranges.empty()) {
    return {};
  }
  const std::size_t slots = divide_up(used, slot_size);
  backup.region = current && current->slots >= slots ? std::move(current) : take_region(slots);
  if (!backup.region) {
    return {};
  }
  for (BackedUpRange& range : backup.ranges) {
    range.offset += header_size + backup.region->first_slot * slot_size;
  }
  return backup;
}

CUresult BackupArena::copy(const CopyKernel& kernel, const Backup& backup, CUstream stream,
                           CUdeviceptr marks, std::uint32_t batch) const {
  const CUdeviceptr counter = mapping_.get() + backup.region->first_slot * sizeof(std::uint32_t);
  return kernel.copy(mapping_.get(), backup.ranges, stream, {counter, marks, batch});
}

}  // namespace ptxstep
