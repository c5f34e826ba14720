#pragma once

#include <map>
#include <memory>

#include "capture/record/guest.hpp"
#include "harness/gpu/memory_reader.hpp"

namespace ptxstep {

/// Every stretch of addresses at which the program has ever had memory that a kernel can reach.
class AddressFilter {
 public:
  void add(std::uint64_t address, std::uint64_t size);
  bool may_hold(std::uint64_t word) const;

 private:
  std::map<std::uint64_t, std::uint64_t> ends_;
};

/// Waits for the current context, or for one stream, and returns the fault if there was one.
std::optional<Finding> wait_for_gpu(std::optional<CUstream> only_stream);

/// The real GPU, in the context that is current.
class DriverGuest final : public Guest {
 public:
  /// With `only_stream`, other streams are not waited for: waiting would break their graph capture.
  DriverGuest(MemoryReader& reader, AddressFilter& addresses, CUdevice device,
              std::optional<CUstream> only_stream)
      : reader_(reader), addresses_(addresses), device_(device), only_stream_(only_stream) {}

  std::optional<Finding> synchronize() override { return wait_for_gpu(only_stream_); }
  bool may_be_address(std::uint64_t word) const override { return addresses_.may_hold(word); }
  std::optional<Allocation> find_allocation(DeviceAddress address) override;
  void read_changed(const Allocation& allocation, std::vector<Digest>& state,
                    const PageSink& sink) override {
    reader_.read_changed(allocation.address, allocation.size, state, sink);
  }

 private:
  MemoryReader& reader_;
  AddressFilter& addresses_;
  CUdevice device_;
  std::optional<CUstream> only_stream_;
};

}  // namespace ptxstep
