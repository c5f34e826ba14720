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
  std::vector<std::string> options;  ///< All of them, in place of the recorded ones.
  bool is_optional = false;  ///< Nobody asked for it, so it is no failure if it cannot be built.
};

/// Unoptimised code takes many registers, and a large block could not be launched with them. 0 if
/// there is room for any number.
unsigned registers_that_fit(const LaunchShape& shape);

/// With the recorded options.
Rebuild plain_rebuild(const Source& source, const Nvrtc& compiler, std::string compiler_name);

/// With fmad, ftz and fast math each turned the other way.
std::vector<Rebuild> with_other_arithmetic(const Rebuild& plain);

/// With -G, or without it if it had it. It counts as a compiler of its own.
Rebuild with_other_debugging(Rebuild rebuild, unsigned max_registers);

bool allows_contraction(const Rebuild& rebuild);
Rebuild without_contraction(Rebuild rebuild);

/// The launch with the rebuilt code. Throws InputError if it does not compile, or if the recorded
/// options could touch this machine's files.
Launch apply_rebuild(const Rebuild& rebuild, const Launch& launch, int architecture);

}  // namespace ptxstep::sweep
