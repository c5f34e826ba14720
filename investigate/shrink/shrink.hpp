#pragma once

#include "investigate/shrink/reduce.hpp"
#include "replay/diff/compare_launches.hpp"
#include "snapshot/format/snapshot.hpp"
#include "snapshot/model/launch_range.hpp"

namespace ptxstep::shrink {

struct ShrinkOptions {
  fs::path destination;
  bool overwrite = false;
  LaunchRange launches;  ///< Where to look for the failure.
  DeviceOptions device;
  std::uint64_t repeat = 1;
  CompareOptions compare;
  ReduceOptions reduce;
  std::uint64_t history = 0;  ///< How many earlier launches that wrote its inputs to keep.
  DeviceOpener open = open_device;
};

/// Writes a small snapshot that fails as `snapshot` does. Throws InputError, having written
/// nothing, if there is no failure or the small snapshot does not fail in the same way.
Report shrink_snapshot(const Snapshot& snapshot, ShrinkOptions options);

}  // namespace ptxstep::shrink
