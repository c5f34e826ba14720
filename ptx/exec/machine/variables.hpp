#pragma once

#include <vector>

#include "ptx/exec/machine/state.hpp"

namespace ptxstep::ptx {

/// Gives a kernel's module variables their places for one launch.
class VariableBinding {
 public:
  /// Places those that have no region, and writes every address into `launch.registers`.
  explicit VariableBinding(LaunchState& launch);

  /// Puts back the recorded function addresses, except where the kernel stored something else.
  void restore_function_addresses();

 private:
  struct Patch {
    MappedRegion* region = nullptr;
    std::uint64_t offset = 0;
    Bytes recorded;
    Bytes ours;
  };

  std::vector<Patch> patches_;
};

}  // namespace ptxstep::ptx
