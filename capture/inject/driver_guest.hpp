#pragma once

#include <map>
#include <set>

#include "capture/record/guest.hpp"
#include "harness/gpu/memory_reader.hpp"

namespace ptxstep {

/// Where the program has, and has ever had, memory that a kernel can reach.
class ProgramAddresses {
 public:
  void add_allocation(std::uint64_t address, std::uint64_t size);
  /// Forgets those that start in the range. A size of 1 names a single allocation.
  void remove_allocations(std::uint64_t address, std::uint64_t size);
  const std::set<DeviceAddress>& allocations() const { return allocations_; }

  /// Memory that was not seen being allocated.
  void add_stretch(std::uint64_t address, std::uint64_t size);
  std::vector<DeviceAddress> words_within_stretches(ByteSpan bytes) const;

 private:
  std::set<DeviceAddress> allocations_;
  std::map<std::uint64_t, std::uint64_t> ends_;
};

/// Waits for the current context, or for one stream, and returns the fault if there was one.
std::optional<Finding> wait_for_gpu(std::optional<CUstream> only_stream);

/// The real GPU, in the context that is current.
class DriverGuest final : public Guest {
 public:
  /// With `only_stream`, other streams are not waited for: waiting would break their graph capture.
  DriverGuest(MemoryReader& reader, ProgramAddresses& addresses, CUdevice device,
              std::optional<CUstream> only_stream)
      : reader_(reader), addresses_(addresses), device_(device), only_stream_(only_stream) {}

  std::optional<Finding> synchronize() override { return wait_for_gpu(only_stream_); }
  std::vector<DeviceAddress> possible_pointers(ByteSpan bytes) const override {
    return addresses_.words_within_stretches(bytes);
  }
  std::vector<DeviceAddress> all_allocations() const override {
    return {addresses_.allocations().begin(), addresses_.allocations().end()};
  }
  std::optional<Allocation> find_allocation(DeviceAddress address) override;
  void read_changed(const Allocation& allocation, std::vector<Digest>& state,
                    const PageSink& sink) override {
    reader_.read_changed(allocation.address, allocation.size, state, sink);
  }

 private:
  MemoryReader& reader_;
  ProgramAddresses& addresses_;
  CUdevice device_;
  std::optional<CUstream> only_stream_;
};

}  // namespace ptxstep
