#include "capture/guest/scan_context.hpp"

#include <algorithm>

namespace ptxstep {
namespace {

// The GPU's memory holds the state, the statuses, the scratch memory and the arena, in that order.
constexpr std::size_t max_storages = 512 * kib;
constexpr std::uint64_t statuses_offset = 256;
constexpr std::uint64_t scratch_offset = statuses_offset + max_storages * sizeof(StorageStatus);
constexpr std::uint64_t scan_arena_offset = 16 * mib;

/// A small GPU's memory is better left to the program.
std::uint64_t arena_size_here() {
  std::size_t free = 0;
  std::size_t total = 0;
  DriverFunction<decltype(cuMemGetInfo)>(driver().library, "cuMemGetInfo_v2")(&free, &total);
  return std::clamp<std::uint64_t>(align_down(free / 256, 2 * mib), 2 * mib, 256 * mib);
}

template <typename T>
T read_from_gpu(const T& word) {
  return std::atomic_ref(const_cast<T&>(word)).load(std::memory_order_acquire);
}

}  // namespace

ScanContext::ScanContext(const GpuContext& context)
    : kernel_(context, scan_kernels_ptx, "scan"),
      arena_size_(arena_size_here()),
      memory_(context.device, scan_arena_offset + arena_size_, scan_arena_offset),
      scratch_(memory_.get() + scratch_offset, scan_arena_offset - scratch_offset,
               scan_scratch_bytes(max_scan_ranges)) {}

ScanContext::Storage* ScanContext::find_storage(DeviceAddress start, std::uint64_t lifetime) {
  const auto found = storages_.find(start.value);
  return found != storages_.end() && found->second.lifetime == lifetime ? &found->second : nullptr;
}

ScanContext::Storage* ScanContext::storage_at(DeviceAddress start, std::uint64_t lifetime) {
  if (storages_.size() == max_storages && !storages_.contains(start.value)) {
    return nullptr;
  }
  const auto slot = static_cast<std::uint32_t>(storages_.size());
  Storage& storage = storages_.try_emplace(start.value, Storage{slot, lifetime}).first->second;
  if (storage.lifetime != lifetime) {
    storage = {storage.slot, lifetime};
  }
  return &storage;
}

bool ScanContext::launch(const PlannedScan& scan, ScanHeader header,
                         const OperatorWork& work) const {
  header.statuses = memory_.get() + statuses_offset;
  header.records =
      host_on_device_ + offsetof(HostPart, records) + header.site * sizeof(host_->records.front());
  header.board = host_on_device_;
  header.state = memory_.get();
  header.arena = memory_.get() + scan_arena_offset;
  header.arena_size = arena_size_;
  header.copy_bytes = scan.copy_bytes;
  header.ranges = static_cast<std::uint32_t>(scan.ranges.size());
  ScanJob job{header};
  std::ranges::copy(scan.ranges, job.ranges.begin());
  return kernel_.launch({scan.ranges.size(), scan.blocks_for_each_output(), scan.outputs}, &job,
                        work.stream->handle, work.is_captured);
}

bool ScanContext::has_news() {
  const std::uint32_t order = read_from_gpu(host_->board.last_order);
  return std::exchange(last_order_, order) != order;
}

SightingRecord ScanContext::record_of(std::uint32_t site, Sighting kind) const {
  const SightingRecord& shared = host_->records[site][static_cast<std::size_t>(kind)];
  SightingRecord record = read_from_gpu(shared.order) != 0 ? shared : SightingRecord();
  record.count = read_from_gpu(shared.count);
  return record;
}

DeviceAddress ScanContext::copies_before(std::uint64_t copy_end, std::uint64_t copy_bytes) const {
  return {memory_.get() + scan_arena_offset + (copy_end - copy_bytes) % arena_size_};
}

void ScanContext::release_arena(std::uint64_t copy_end) {
  std::atomic_ref released(host_->board.released);
  released.store(std::max(released.load(), copy_end));
}

}  // namespace ptxstep
