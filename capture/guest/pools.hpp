#pragma once

// Stream-ordered memory can be read after a fault only if its pool was made with a handle type. The
// default pools have none, and a pool that has one cannot serve a graph capture. So each of the
// program's pools gets a twin that has one, and allocations outside captures come from the twin.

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

  /// Null once it has been destroyed.
  CUmemoryPool handle() const;
  bool is_twin() const { return is_twin_; }
  void destroy();

  /// A pointer cannot be exported once its free is in a stream, and the pool never gives the block
  /// of an exported one back. So this exports only from a few blocks, and else returns nothing.
  Bytes export_before_free(const Allocation& allocation);
  /// As ImportedMemory takes it. `handle` is from `export_before_free`, or empty. Throws Error.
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

  /// Where to allocate in place of `pool`, which may be that pool itself. Null if there is no way.
  std::shared_ptr<ExportablePool> stand_in_for(CUmemoryPool pool);
  /// Null if it has none.
  CUmemoryPool twin_of(CUmemoryPool pool);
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
