#pragma once

#include "capture/protocol/allocation.hpp"

namespace ptxstep {

/// A way to read a captured process's memory.
class ProgramMemory {
 public:
  virtual ~ProgramMemory() = default;

  /// Passes on, in order, the pages that may have changed since the last call for this allocation,
  /// or if `is_first`, those that may not be zeros. Returns why it cannot be read, if it cannot.
  virtual std::string read_changed(const Allocation& allocation, bool is_first,
                                   const PageSink& sink) = 0;
};

}  // namespace ptxstep
