#pragma once

#include <functional>
#include <memory>
#include <set>

#include "harness/device/device.hpp"
#include "snapshot/format/snapshot.hpp"

namespace ptxstep {

/// Launches of one stream that were in flight at a fault, in their order. At most one had begun and
/// not ended, and nothing says which.
struct SavedBatch {
  int device = 0;
  /// Each is over the memory that the first began with, as far as that is known. One that cannot be
  /// run has no code.
  std::vector<RecordedLaunch> launches;
  /// Whether nothing else wrote memory between them.
  bool is_replayable = true;
  /// Whether they may all have ended, and a copy or memset after them have faulted.
  bool is_followed_by_transfer = false;
  /// The buffers that had no backup, and so hold what they did after the fault.
  std::set<DeviceAddress> read_after_fault;
  /// What the other buffers held after the fault, where that could be read.
  std::map<DeviceAddress, Blob> after_fault;
  /// Those that the batch's own graph allocates. They hold nothing until its nodes have run.
  std::set<DeviceAddress> scratch;
};

/// One launch of a batch, with the memory that goes into the snapshot.
struct Accused {
  std::size_t batch = 0;
  std::size_t place = 0;
  Launch launch;
  std::optional<Finding> fault;            ///< The one that it has when it is run again, if any.
  std::vector<std::string> late;           ///< Its buffers that were read after the fault.
  bool follows_replayed_launches = false;  ///< Its memory is what those before it left when rerun.
  /// It goes wrong only after those before it have run again, or only without them. It may never
  /// have run with such inputs in the program.
  bool is_doubtful = false;
};

struct Culprit {
  std::vector<Accused> accused;
  /// Whether the one accused launch is the guilty one. If not, they are suspects.
  bool is_blamed = false;
  std::string doubt;  ///< Why the fault was not confirmed, if it was not.
};

/// The GPU does not say which launch faulted. So those in flight are run again, each batch on the
/// device that `open` gives, to see which goes wrong as the program did. Throws what a device does.
Culprit find_culprit(const std::vector<SavedBatch>& batches, const Finding& fault,
                     const std::function<std::unique_ptr<Device>(const SavedBatch&)>& open);

/// The answer when no launch can be run again.
Culprit untried_culprit(const std::vector<SavedBatch>& batches, std::string doubt);

}  // namespace ptxstep
