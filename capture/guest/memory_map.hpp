#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <span>

#include "capture/guest/streams.hpp"
#include "capture/protocol/messages.hpp"

namespace ptxstep {

class ExportablePool;

/// The memory that the driver has given the program. The guest touches no other memory. Safe from
/// any thread.
class MemoryMap {
 public:
  struct Entry {
    Allocation allocation;
    const GpuContext* context = nullptr;  ///< The context whose destruction frees the memory.
    bool is_freed = false;
    Bytes handle;  ///< The handle by which another process opens it, if taken in advance.
    std::shared_ptr<ExportablePool> pool;
  };

  /// Adds the entry with a new id, and drops the entries that it overlaps.
  void add(Entry entry);
  /// Does nothing where the address is known already.
  void add_if_unknown(Entry entry);
  /// Removes and returns the entries that start in the range. A size of 1 names one allocation.
  std::vector<Entry> remove(DeviceAddress address, std::uint64_t size);
  void remove_if(const std::function<bool(const Entry&)>& is_gone);
  /// Keeps a freed entry for the launches that precede the free. `oldest_launch` is the first
  /// launch that may not have finished.
  void retire(Entry entry, std::uint64_t oldest_launch);
  /// Edits the allocations that overlap the range.
  void change(DeviceAddress address, std::uint64_t size,
              const std::function<void(Allocation&)>& edit);

  std::optional<Allocation> find(DeviceAddress address) const;
  std::optional<Entry> entry_holding(DeviceAddress address) const;
  std::optional<Entry> find_by_id(std::uint64_t id) const;
  std::uint64_t new_id() { return next_id_++; }
  /// The version increases with every change.
  std::uint64_t version() const { return version_; }

  /// The allocations that the aligned words point into or just past, each once.
  std::vector<DeviceAddress> targets_of(ByteSpan bytes) const;
  /// Returns the targets that are cheap and safe to copy before a launch, smallest first. In a
  /// small program whose cuMemAlloc memory all fits in `room`, adds the rest of the context's too.
  std::vector<Allocation> worth_backing_up(const GpuContext& context,
                                           std::span<const DeviceAddress> targets,
                                           std::uint64_t room) const;

  /// Includes the retired allocations.
  std::vector<Allocation> all() const;
  /// Returns the allocations that were added, changed or removed since the last call. Removed ones
  /// have size 0.
  std::vector<Allocation> take_changes();

 private:
  using Entries = std::map<DeviceAddress, Entry>;

  // The caller of these holds the lock.
  const Entry* entry_at(DeviceAddress address) const;
  void insert(Entry entry);
  Entries::iterator first_overlapping(DeviceAddress address);
  void note_change(DeviceAddress address);

  mutable std::mutex mutex_;
  Entries entries_;
  std::deque<Entry> retired_;
  std::optional<std::set<DeviceAddress>> changed_;  ///< Unset until the first `take_changes`.
  std::atomic<std::uint64_t> next_id_ = 1;
  std::atomic<std::uint64_t> version_ = 1;
};

}  // namespace ptxstep
