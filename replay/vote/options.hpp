#pragma once

#include <functional>

#include "harness/device/device.hpp"
#include "snapshot/format/snapshot.hpp"
#include "snapshot/model/launch_range.hpp"

namespace ptxstep::vote {

/// Tracing is built on replay, so the caller supplies it. Either may be left empty.
struct Tracing {
  /// Adds a trace to the outcome, which the device has just given.
  std::function<void(Device&, const DeviceOptions&, const Launch&, Outcome&)> add;
  /// Finds the instruction at which a launch starts to differ between two snapshots.
  std::function<std::optional<Finding>(const Snapshot&, const Snapshot&, std::uint64_t)> locate;
};

struct VoteOptions {
  LaunchRange launches;
  DeviceOptions device;  ///< Its name may also be "all".
  std::uint64_t repeat = 5;
  std::optional<fs::path> folder;
  std::optional<std::string> slurm;  ///< srun's options, as one text.
  /// How long all the unfinished tasks may be silent before they are given up.
  std::optional<double> patience_seconds;
  std::uint64_t expected_voters = 0;
  std::string host;    ///< A worker's name for its node, if it is not to find that out.
  std::string ignore;  ///< A regular expression for ranks' outputs that may differ.
  Tracing tracing;
  std::function<bool()> is_interrupted = [] { return false; };
};

}  // namespace ptxstep::vote
