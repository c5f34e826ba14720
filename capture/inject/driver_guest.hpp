#pragma once

#include <map>
#include <memory>

#include "capture/record/guest.hpp"
#include "capture/record/stored_pointers.hpp"
#include "harness/gpu/memory_reader.hpp"

namespace ptxstep {

struct AllocationList {
  std::vector<Allocation> allocations;
  std::uint64_t paged_size = 0;
};

/// Where the program has, and has ever had, memory that a kernel can reach.
class ProgramAddresses {
 public:
  void add_allocation(std::uint64_t address, std::uint64_t size);
  /// Forgets those that start in the range. A size of 1 names a single allocation.
  void remove_allocations(std::uint64_t address, std::uint64_t size);
  /// With their sizes.
  const std::map<DeviceAddress, std::uint64_t>& allocations() const { return allocations_; }

  /// Memory that was not seen being allocated.
  void add_stretch(std::uint64_t address, std::uint64_t size);
  std::vector<DeviceAddress> words_within_stretches(ByteSpan bytes) const;

  /// These remember the driver's answers until the program next allocates or frees.
  const Allocation* find(DeviceAddress address, CUdevice device);
  std::shared_ptr<const AllocationList> all(CUdevice device);
  void forget_details() { details_.clear(); }

  /// Notes the pointers among bytes that the host has copied to `address`.
  void add_upload(DeviceAddress address, ByteSpan bytes, CUdevice device);
  std::vector<DeviceAddress> pointers_stored_in(const Allocation& allocation) const {
    return stored_pointers_.within(allocation.address, allocation.end());
  }

 private:
  struct Details {
    std::map<DeviceAddress, Allocation> found;
    std::shared_ptr<const AllocationList> all;
  };

  bool is_within_stretches(std::uint64_t word) const;

  std::map<CUdevice, Details> details_;
  std::map<DeviceAddress, std::uint64_t> allocations_;
  StoredPointers stored_pointers_;
  std::map<std::uint64_t, std::uint64_t> ends_;
};

struct Waiting {
  CUstream stream = nullptr;
  /// Waiting for the other streams would break a graph capture that is under way.
  bool only_that_stream = false;
  double timeout_seconds = 0;  ///< For that stream; 0 for none.
};

/// Waits for the current context, and returns the fault or hang if there was one.
std::optional<Finding> wait_for_gpu(const Waiting& waiting);

/// Whether the host can read it without moving it.
bool is_host_memory(DeviceAddress address);

/// Asks the driver. `device` is the GPU that is to use the memory.
std::optional<Allocation> allocation_at(DeviceAddress address, CUdevice device);

/// The real GPU, in the context that is current.
class DriverGuest final : public Guest {
 public:
  DriverGuest(MemoryReader& reader, ProgramAddresses& addresses, CUdevice device,
              const Waiting& waiting)
      : reader_(reader), addresses_(addresses), device_(device), waiting_(waiting) {}

  /// Writes back whichever pages no longer hold `contents`.
  void restore(DeviceAddress address, const Blob& contents);

  std::optional<Finding> synchronize() override { return wait_for_gpu(waiting_); }
  std::vector<DeviceAddress> possible_pointers(ByteSpan bytes) const override {
    return addresses_.words_within_stretches(bytes);
  }
  std::vector<DeviceAddress> all_allocations() const override;
  std::optional<Allocation> find_allocation(DeviceAddress address) override;
  void read_changed(const Allocation& allocation, std::vector<Digest>& state,
                    const PageSink& sink) override {
    reader_.read_changed(allocation.address, allocation.size, state, sink);
  }

 private:
  MemoryReader& reader_;
  ProgramAddresses& addresses_;
  CUdevice device_;
  Waiting waiting_;
};

}  // namespace ptxstep
