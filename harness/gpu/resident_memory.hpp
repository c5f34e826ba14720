#pragma once

#include <map>

#include "harness/gpu/address_space.hpp"
#include "harness/gpu/worker_client.hpp"

namespace ptxstep {

/// Keeps a worker's memory in step with launches, sending only the pages that it lacks.
///
/// Buffers go to their own addresses. A module's variables cannot, because the driver places them,
/// so pointers to variables are moved on the way in and moved back on the way out.
class ResidentMemory {
 public:
  /// For `fixed_mappings`, see GpuSetup.
  ResidentMemory(WorkerClient& worker, std::vector<AddressRange> fixed_mappings)
      : worker_(worker), fixed_mappings_(std::move(fixed_mappings)) {}

  /// Call this before loading the launch's code, which could take addresses that the buffers need.
  void map_buffers(const Launch& launch);
  /// Uploads the launch's memory, and returns the parameter bytes to launch with.
  Bytes restore(const Launch& launch, int module);
  /// Adds what the launch changed, and any store just outside its buffers, to `outcome`.
  void collect(const Launch& launch, Outcome& outcome);
  /// Where a buffer of the launch that was restored last lies. Nothing for an unused variable.
  std::optional<DeviceAddress> address_of(const Launch& launch, std::size_t buffer) const {
    return launch.buffers[buffer].is_variable() ? moved_to_[buffer]
                                                : launch.buffers[buffer].address;
  }

 private:
  struct Variable {
    DeviceAddress address;
    std::uint64_t size = 0;
    /// Words of its initialiser that only the loader can fill in, such as functions' addresses.
    std::map<std::uint64_t, Bytes> loader_words;
  };

  void locate_variables(const Launch& launch, int module);
  const std::optional<Variable>& find_variable(const Launch& launch, const std::string& symbol,
                                               int module);
  void upload(DeviceAddress address, const Blob& contents, const AddressMap& recorded);
  Blob download(DeviceAddress address, const Blob& known, const AddressMap* actual);
  void check_overrun(const Launch& launch, Outcome& outcome);

  WorkerClient& worker_;
  std::vector<AddressRange> fixed_mappings_;
  bool has_fixed_mappings_ = false;
  std::map<std::pair<int, std::string>, std::optional<Variable>> variables_;
  std::map<DeviceAddress, Blob> resident_;
  /// Each of these has an entry for every buffer of the current launch.
  std::vector<const Variable*> placed_;
  NewAddresses moved_to_;
  NewAddresses moved_from_;
  bool any_moved_ = false;
};

}  // namespace ptxstep
