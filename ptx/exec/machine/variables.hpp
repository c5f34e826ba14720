#pragma once

#include <vector>

#include "ptx/exec/machine/state.hpp"

namespace ptxstep::ptx {

/// Gives a kernel's module variables their addresses for one launch.
class VariableBinding {
 public:
  /// Allocates the variables that have no region, and writes every address into `launch.registers`.
  /// A recorded variable's initialiser may point to functions or to newly allocated variables, such
  /// as string literals and virtual tables. Those pointers are patched to the CPU's addresses.
  explicit VariableBinding(LaunchState& launch);

  /// Restores the recorded value of each patched pointer, unless the kernel has overwritten it.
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
