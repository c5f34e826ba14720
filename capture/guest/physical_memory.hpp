#pragma once

#include <map>
#include <mutex>
#include <set>

#include <cuda.h>

namespace ptxstep {

/// The physical allocations and address reservations behind cuMemMap. Safe from any thread. The
/// driver reuses handles and addresses, so entries are replaced and never removed.
class PhysicalMemory {
 public:
  struct Piece {
    std::uint64_t id = 0;
    CUmemLocation location{};  ///< Its type is invalid if the location is unknown.
    bool is_shared = false;
    /// The guest added a handle type to the program's request.
    bool has_added_handle_type = false;
  };

  void add(CUmemGenericAllocationHandle handle, CUmemLocation location, Piece piece) {
    const std::lock_guard lock(mutex_);
    piece.id = ++last_id_;
    piece.location = location;
    pieces_[handle] = piece;
  }

  Piece find(CUmemGenericAllocationHandle handle) {
    const std::lock_guard lock(mutex_);
    return pieces_[handle];
  }

  /// Marks the physical allocation as shared, and returns its id.
  std::uint64_t share(CUmemGenericAllocationHandle handle) {
    const std::lock_guard lock(mutex_);
    pieces_[handle].is_shared = true;
    return pieces_[handle].id;
  }

  void add_reservation(CUdeviceptr start, std::uint64_t size) {
    const std::lock_guard lock(mutex_);
    reservations_.erase(reservations_.lower_bound(start), reservations_.lower_bound(start + size));
    reservations_.insert(start);
  }

  /// Returns the start of the reservation that holds `address`.
  CUdeviceptr reservation_at(CUdeviceptr address) {
    const std::lock_guard lock(mutex_);
    const auto after = reservations_.upper_bound(address);
    return after == reservations_.begin() ? address : *std::prev(after);
  }

 private:
  std::mutex mutex_;
  std::uint64_t last_id_ = 0;
  std::map<CUmemGenericAllocationHandle, Piece> pieces_;
  std::set<CUdeviceptr> reservations_;
};

}  // namespace ptxstep
