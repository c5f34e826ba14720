#pragma once

#include "capture/protocol/allocation.hpp"

namespace ptxstep {

/// A way to read a captured process's memory.
class ProgramMemory {
 public:
  virtual ~ProgramMemory() = default;

  /// Gives `sink`, in order, the pages that may have changed since the allocation's last read, or
  /// if `is_first`, those that may be nonzero. Returns why the read failed, or an empty string.
  virtual std::string read_changed(const Allocation& allocation, bool is_first,
                                   const PageSink& sink) = 0;
};

}  // namespace ptxstep
