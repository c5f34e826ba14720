#include "capture/guest/backup_arena.hpp"

#include <algorithm>

namespace ptxstep {
namespace {

constexpr std::uint64_t backup_alignment = 256;

}  // namespace

BackupArena::BackupArena(CUdevice device)
    : device_(device), memory_(device, size, 4 * slot_count) {}

Allocation BackupArena::as_allocation() const {
  return {
      .address = {memory_.get()}, .size = size, .source = MemorySource::Mapping, .device = device_};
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
  const CUdeviceptr counter = memory_.get() + backup.region->first_slot * sizeof(std::uint32_t);
  return kernel.copy(memory_.get(), backup.ranges, stream, {counter, marks, batch});
}

}  // namespace ptxstep
