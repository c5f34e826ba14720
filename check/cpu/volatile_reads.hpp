#pragma once

#include <map>

#include "ptx/exec/program/lowered_kernel.hpp"

namespace ptxstep::ptx {

/// Distinguishes volatile loads of data from volatile loads of a flag. Only a flag is meant to be
/// read concurrently with a store.
class VolatileReads {
 public:
  explicit VolatileReads(const LoweredKernel& kernel) : kernel_(kernel) {}

  /// True if the loaded value can affect only the values that the thread stores.
  bool fetches_data(const Op& load, bool is_global);

 private:
  bool is_only_stored(const InstructionUses& load, bool is_global) const;

  const LoweredKernel& kernel_;
  std::multimap<Slot, const InstructionUses*> readers_;
  std::map<std::pair<std::uint32_t, bool>, bool> answers_;
};

}  // namespace ptxstep::ptx
