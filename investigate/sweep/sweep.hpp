#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/compile/nvrtc.hpp"
#include "harness/compile/ptxas.hpp"
#include "replay/diff/compare_launches.hpp"
#include "snapshot/format/snapshot.hpp"

namespace ptxstep::sweep {

struct SweepOptions {
  std::optional<std::uint64_t> launch;
  DeviceOptions device;
  std::uint64_t repeat = 3;
  CompareOptions compare;
  std::vector<Ptxas> assemblers;
  std::vector<Nvrtc> compilers;
};

/// Runs one launch under every setting that applies, and says which stage makes the results differ.
Report sweep_snapshot(const Snapshot& snapshot, const SweepOptions& options);

}  // namespace ptxstep::sweep
