#pragma once

#include <map>
#include <optional>
#include <vector>

#include "capture/record/guest.hpp"
#include "harness/gpu/driver.hpp"

namespace ptxstep {

/// A copy, on the GPU, of the memory that the running launch can reach, as it was when it began.
///
/// A kernel makes the copy in the launch's own stream, so the host never waits. Nothing runs after
/// a fault, so the copy is then that of the guilty launch. A fault loses the context's memory, but
/// this is shared through a descriptor, and another process can still read it.
class Mirror {
 public:
  /// For the current context.
  explicit Mirror(CUdevice device);

  /// Whether a copy of that much needs `resize` first.
  bool should_grow(std::uint64_t bytes) const { return !arena_ || bytes > asked_for_; }
  /// Takes at most half of the GPU's free memory. No earlier copy may be running.
  void resize(std::uint64_t bytes);
  void release() { arena_.reset(); }

  /// Copies the ranges, without their zeros if room is short, and makes `started` return `number`.
  void copy_in_stream(CUstream stream, std::uint64_t number, const std::vector<Allocation>& ranges);
  /// The number of the last copy that began, or 0. It can be read after a fault.
  std::uint64_t started() const {
    return *static_cast<volatile const std::uint64_t*>(marker_.get());
  }

  /// Reads the last copy, which was of `ranges`, through a worker. A range that did not fit has
  /// none.
  std::vector<std::optional<Blob>> read(
      const std::vector<Allocation>& ranges,
      const std::function<Blob::Page(std::uint64_t, ByteSpan)>& store) const;

 private:
  struct Arena {
    std::uint64_t size = 0;
    std::uint32_t slots = 0;
    File shared;
    Owned<CUdeviceptr> reservation;
    Owned<CUdeviceptr> mapping;
  };

  /// A range that goes to the same slots each time is written only where it has changed.
  void find_homes(const std::vector<Allocation>& ranges);

  CUdevice device_;
  Owned<void*> marker_;
  Owned<CUmodule> module_;
  CUfunction function_ = nullptr;
  std::optional<Arena> arena_;
  std::uint64_t asked_for_ = 0;
  std::uint32_t copies_ = 0;
  std::map<std::pair<DeviceAddress, std::uint64_t>, std::uint32_t> homes_;
  std::uint32_t next_slot_ = 0;
};

}  // namespace ptxstep
