#pragma once

#include <map>

#include "ptx/exec/program/lowered_kernel.hpp"

namespace ptxstep::ptx {

/// Tells the volatile loads that fetch data from those that look at a flag. Only the second kind is
/// meant to run alongside a store.
class VolatileReads {
 public:
  explicit VolatileReads(const LoweredKernel& kernel) : kernel_(kernel) {}

  /// True if nothing that the thread does next can depend on the value, but for what it stores.
  bool fetches_data(const Op& load, bool is_global);

 private:
  bool is_only_stored(const InstructionUses& load, bool is_global) const;

  const LoweredKernel& kernel_;
  std::multimap<Slot, const InstructionUses*> readers_;
  std::map<std::pair<std::uint32_t, bool>, bool> answers_;
};

}  // namespace ptxstep::ptx
