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

/// The memory that the driver has given the program. The guest touches no other. Safe from any
/// thread.
class MemoryMap {
 public:
  struct Entry {
    Allocation allocation;
    const GpuContext* context = nullptr;  ///< The one that takes it along when it goes.
    bool is_freed = false;
    Bytes handle;  ///< What another process needs to open it, if that was taken beforehand.
    std::shared_ptr<ExportablePool> pool;
  };

  /// Gives it an id. Whatever it overlaps has gone.
  void add(Entry entry);
  /// Does nothing where the address is known already.
  void add_if_unknown(Entry entry);
  /// Takes out those that start in the range. A size of 1 names a single allocation.
  std::vector<Entry> remove(DeviceAddress address, std::uint64_t size);
  void remove_if(const std::function<bool(const Entry&)>& is_gone);
  /// Keeps one that was freed, for the launches that come before the free.
  /// `oldest_launch` is the first that may not have finished.
  void retire(Entry entry, std::uint64_t oldest_launch);
  /// Edits those that overlap the range.
  void change(DeviceAddress address, std::uint64_t size,
              const std::function<void(Allocation&)>& edit);

  std::optional<Allocation> find(DeviceAddress address) const;
  std::optional<Entry> entry_holding(DeviceAddress address) const;
  std::optional<Entry> find_by_id(std::uint64_t id) const;
  std::uint64_t new_id() { return next_id_++; }
  /// It rises with every change.
  std::uint64_t version() const { return version_; }

  /// The allocations that the aligned words point into or just past, each once.
  std::vector<DeviceAddress> targets_of(ByteSpan bytes) const;
  /// Those among `targets` that are cheap and safe to copy before a launch, the smallest first. If
  /// all of the context's plain memory fits in `room`, all of that is given too.
  std::vector<Allocation> worth_backing_up(const GpuContext& context,
                                           std::span<const DeviceAddress> targets,
                                           std::uint64_t room) const;

  /// With those that are retired.
  std::vector<Allocation> all() const;
  /// What was added or changed since the last call, and with a size of 0, what was removed.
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
  std::optional<std::set<DeviceAddress>> changed_;  ///< Kept only once someone has asked.
  std::atomic<std::uint64_t> next_id_ = 1;
  std::atomic<std::uint64_t> version_ = 1;
};

}  // namespace ptxstep
