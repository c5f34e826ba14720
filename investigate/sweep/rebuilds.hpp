#pragma once

#include <string>
#include <vector>

#include "harness/compile/nvrtc.hpp"
#include "investigate/sweep/table.hpp"
#include "snapshot/model/launch.hpp"

namespace ptxstep::sweep {

/// A way to build the snapshot's source again.
struct Rebuild {
  Setting setting;
  const Nvrtc* compiler = nullptr;
  std::vector<std::string> options;  ///< The full list, which replaces the recorded options.
  bool is_optional = false;  ///< The user did not ask for it, so failing to build is no error.
};

/// Returns the most registers per thread with which the block can launch, or 0 for no limit.
/// Unoptimised code could otherwise take too many for a large block.
unsigned registers_that_fit(const LaunchShape& shape);

/// Returns the rebuild that uses the recorded options.
Rebuild plain_rebuild(const Source& source, const Nvrtc& compiler, std::string compiler_name);

/// Returns three rebuilds, which toggle fmad, ftz and fast math in turn.
std::vector<Rebuild> with_other_arithmetic(const Rebuild& plain);

/// Returns the rebuild with -G toggled, which counts as a separate compiler.
Rebuild with_other_debugging(Rebuild rebuild, unsigned max_registers);

bool allows_contraction(const Rebuild& rebuild);
Rebuild without_contraction(Rebuild rebuild);

/// Returns the launch with the rebuilt code. Throws InputError if the source does not compile, or
/// if the recorded options could touch this machine's files.
Launch apply_rebuild(const Rebuild& rebuild, const Launch& launch, int architecture);

}  // namespace ptxstep::sweep
