#pragma once

#include <map>
#include <mutex>
#include <set>

#include <cuda.h>

namespace ptxstep {

/// What lies behind the memory that a program maps itself. Safe from any thread. The driver uses
/// handles and addresses again, so a new entry replaces an old one and none is ever removed.
class PhysicalMemory {
 public:
  struct Piece {
    std::uint64_t id = 0;
    CUmemLocation location{};  ///< Of an invalid type if it is not known.
    bool is_shared = false;
    bool has_added_handle_type = false;  ///< The guest asked for one, and the program did not.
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

  /// Returns its id.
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

  /// Where the one that holds `address` starts.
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
