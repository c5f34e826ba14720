#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/byte_range.hpp"
#include "capture/protocol/pool_range.hpp"

namespace ptxstep {

/// How the program's own pools have divided the driver's allocations, now and lately. Safe from any
/// thread.
class PoolMap {
 public:
  PoolTime now() const { return now_.load(std::memory_order_relaxed); }

  /// Runs `change`, which a pool has asked for. If it fails, the map is out of date, and from then
  /// on it knows of no pools.
  template <typename Change>
  void guarded(const Change& change) noexcept {
    try {
      if (!has_stopped_.load(std::memory_order_relaxed)) {
        change();
      }
    } catch (const std::exception&) {
      stop();
    }
  }
  /// Also for a forked child, in which the lock may be held for ever.
  void stop() { has_stopped_ = true; }

  void add_segment(DeviceAddress address, std::uint64_t size);
  /// The range may be part of a segment, or several. Its blocks go with it.
  void remove_segments(DeviceAddress address, std::uint64_t size);
  /// Frees any blocks that the new one overlaps.
  void add_block(DeviceAddress address, std::uint64_t size);
  void remove_block(DeviceAddress address);
  void name_block(DeviceAddress address, const std::string& name);
  std::optional<PoolRange> block_at(DeviceAddress address) const;
  std::optional<PoolRange> segment_at(DeviceAddress address) const;

  /// Remembers the blocks that exist now for as long as their segments do. A graph goes on using
  /// the blocks that it was captured with, though the pool has them back.
  void keep_current_blocks();

  /// Names part of a block, for the block's whole life. Tied weights keep their first name.
  void set_name(const ByteRange& range, const std::string& name);
  /// The name of the range that held all of `range` at that time, or an empty string.
  std::string name_of(const ByteRange& range, PoolTime time) const;

  /// Returns the segments and blocks that existed at any of the times. For each of `pointers` it
  /// adds the block that was last freed there: a stream's order lets a launch use such a block.
  std::vector<PoolRange> ranges_at(std::vector<PoolTime> times,
                                   std::vector<DeviceAddress> pointers) const;

 private:
  using Ranges = std::map<DeviceAddress, PoolRange>;

  // The caller of these holds the lock.
  PoolTime tick();
  Ranges::iterator retire(Ranges& ranges, Ranges::iterator which, PoolTime time);
  void retire_overlapping(Ranges& ranges, const PoolRange& range, PoolTime time);

  mutable std::mutex mutex_;
  std::atomic<PoolTime> now_ = 0;
  std::atomic<bool> has_stopped_ = false;
  Ranges segments_;
  Ranges blocks_;
  std::deque<PoolRange> retired_;  ///< In the order in which they were freed.
  std::vector<PoolRange> kept_;
  PoolTime kept_until_ = 0;
  Ranges names_;
  std::deque<PoolRange> retired_names_;
};

}  // namespace ptxstep
