#pragma once

#include <vector>

#include "ptx/exec/machine/state.hpp"

namespace ptxstep::ptx {

/// Gives a kernel's module variables their places for one launch.
class VariableBinding {
 public:
  /// Places those that have no region, and writes every address into `launch.registers`. A
  /// recorded variable cannot know where functions are, nor what is placed here, such as string
  /// literals and virtual tables, so its initialiser's pointers to those are written anew.
  explicit VariableBinding(LaunchState& launch);

  /// Puts back what was recorded in their place, except where the kernel stored something else.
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
