#pragma once

#include <functional>
#include <memory>
#include <set>

#include "harness/device/device.hpp"
#include "harness/gpu/address_space.hpp"
#include "snapshot/format/snapshot.hpp"

namespace ptxstep {

/// A pool may give out blocks of different sizes at one address, so this identifies a buffer.
inline AddressRange range_of(const Buffer& buffer) {
  return {buffer.address.value, buffer.address.value + buffer.size()};
}

/// The addresses that a device must keep free for the launches.
std::vector<AddressRange> ranges_of(const std::vector<RecordedLaunch>& launches);

/// The launches of one stream that were in flight at a fault, in order. At most one was running,
/// and which one is unknown.
struct SavedBatch {
  int device = 0;
  /// Each launch has the memory from the start of the batch, as far as that is known. A launch that
  /// cannot be run has no code.
  std::vector<RecordedLaunch> launches;
  /// Whether nothing else wrote memory between the launches.
  bool is_replayable = true;
  /// Whether the fault may instead come from a copy or memset that followed the batch.
  bool is_followed_by_transfer = false;
  /// The buffers that had no backup, and so hold their contents from after the fault.
  std::set<DeviceAddress> read_after_fault;
  /// What the other buffers held after the fault, where that could be read.
  std::map<AddressRange, Blob> after_fault;
  /// The buffers that the batch's own graph allocates. They hold nothing until its nodes have run.
  std::set<DeviceAddress> scratch;
};

/// One launch of a batch, with the memory that goes into the snapshot.
struct Candidate {
  std::size_t batch = 0;
  std::size_t place = 0;
  Launch launch;
  std::optional<Finding> fault;            ///< The launch's fault when it is rerun, if any.
  std::vector<std::string> late;           ///< Its buffers that were read after the fault.
  bool follows_replayed_launches = false;  ///< Its memory comes from rerunning earlier launches.
  /// Whether the launch fails only after the earlier launches are rerun, or only without them. It
  /// may never have had such inputs in the program.
  bool is_doubtful = false;
};

struct Culprit {
  std::vector<Candidate> candidates;
  /// Whether the single accused launch caused the fault. If not, the accused are only suspects.
  bool is_blamed = false;
  std::string doubt;  ///< Why the fault was not confirmed, if it was not.
};

/// The GPU does not say which launch faulted, so this reruns each batch on the device from `open`
/// to find the launch that fails as the program did. The device's errors propagate.
Culprit find_culprit(const std::vector<SavedBatch>& batches, const Finding& fault,
                     const std::function<std::unique_ptr<Device>(const SavedBatch&)>& open);

/// Returns the result for when no launch can be rerun.
Culprit untried_culprit(const std::vector<SavedBatch>& batches, std::string doubt);

}  // namespace ptxstep
