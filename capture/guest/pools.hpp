#pragma once

// Stream-ordered memory can be read after a fault only if its pool has a shareable handle type. The
// default pools have none, and a pool with one cannot be used in a stream capture. So each of the
// program's pools gets an exportable twin, which serves the allocations outside stream captures.

#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "capture/protocol/allocation.hpp"
#include "harness/gpu/channel.hpp"
#include "harness/gpu/driver.hpp"

namespace ptxstep {

/// A pool that another process can open. Safe from any thread.
class ExportablePool {
 public:
  ExportablePool(CUmemoryPool handle, bool is_twin) : handle_(handle), is_twin_(is_twin) {}

  /// Returns null once the pool has been destroyed.
  CUmemoryPool handle() const;
  bool is_twin() const { return is_twin_; }
  void destroy();

  /// A pointer cannot be exported once its free is enqueued, and the pool never releases a block
  /// with an exported pointer. So this exports from only a few blocks, or else returns nothing.
  Bytes export_before_free(const Allocation& allocation);
  /// Returns the message that ImportedMemory opens. `handle` is from `export_before_free`, or
  /// empty. Throws Error.
  Message export_allocation(DeviceAddress address, Bytes handle) const;

 private:
  mutable std::mutex mutex_;
  CUmemoryPool handle_;
  bool is_twin_;
  std::set<std::uint64_t> exported_blocks_;
};

class Pools {
 public:
  /// Held around the program's calls that depend on which pool is a device's current one.
  std::mutex& current_pool_mutex() { return current_pool_mutex_; }

  void add(CUmemoryPool pool, const CUmemPoolProps& properties);
  void remove(CUmemoryPool pool);

  /// Returns the exportable pool to use in place of `pool`, which may be `pool` itself, or null.
  std::shared_ptr<ExportablePool> stand_in_for(CUmemoryPool pool);
  /// Returns null if the pool has no twin.
  CUmemoryPool twin_of(CUmemoryPool pool);
  /// If a pointer attribute names a twin, replaces the twin with the program's pool.
  void hide_twin(CUpointer_attribute attribute, void* value);
  /// Gives the pool's settings to its twin.
  void mirror_settings(CUmemoryPool pool);

 private:
  struct Known {
    CUmemPoolProps properties{};
    std::shared_ptr<ExportablePool> stand_in;
    bool has_tried = false;
  };

  std::mutex current_pool_mutex_;
  std::mutex mutex_;
  std::map<CUmemoryPool, Known> pools_;
};

}  // namespace ptxstep
