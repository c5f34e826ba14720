#pragma once

#include <functional>

#include "replay/diff/diff.hpp"
#include "replay/diff/references.hpp"
#include "replay/launch/code_changer.hpp"
#include "replay/run/outputs.hpp"

namespace ptxstep {

struct ReplayOptions {
  LaunchRange launches;
  bool chain = false;
  std::uint64_t repeat = 1;
  CodeChange code;
  CompareOptions compare;
  OutputOptions outputs;
  /// If set, it may add to each outcome before that is stored and compared, as a trace does.
  std::function<void(const RecordedLaunch&, const Launch& as_run, Outcome&)> annotate;
  DeviceOptions device;  ///< How the device was opened.
  References references;
};

/// Runs a snapshot's launches again, and compares each with its recorded outcome. A launch that the
/// device cannot run is reported as not checked, and the rest still run.
Report replay_snapshot(const Snapshot& snapshot, Device& device, const ReplayOptions& options);

}  // namespace ptxstep
