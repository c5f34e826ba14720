#pragma once

#include "ptx/exec/memory/memory.hpp"
#include "tests/stand_in/driver/work.hpp"

namespace ptxstep::stand_in {

/// Runs one stream's kernels with the CPU executor, on the memory that everything else uses.
/// A kernel reaches what was mapped when it began.
class KernelRunner {
 public:
  /// Lets go of the lock meanwhile. A Refusal is the kernel's fault.
  void run(const KernelWork& kernel, const Context& context);

 private:
  ptx::GlobalMemory& memory_for(CUmodule module);

  /// The executor finds variables by name, so each module has a view of its own.
  std::map<CUmodule, std::unique_ptr<ptx::GlobalMemory>> views_;
  std::uint64_t version_of_views_ = 0;
};

}  // namespace ptxstep::stand_in
