#pragma once

#include <map>

#include "check/rules/definitions.hpp"

namespace ptxstep::ptx {

/// Distinguishes volatile loads of data from volatile loads of a flag. Only a flag is meant to be
/// read concurrently with a store.
class VolatileReads {
 public:
  explicit VolatileReads(const LoweredKernel& kernel) : kernel_(kernel) {}

  /// True if the loaded value can affect only the values that the thread stores, or if the thread
  /// goes on to replace it, as only an atomic safely can.
  bool fetches_data(const Op& load, bool is_global);

 private:
  bool is_only_stored(const InstructionUses& load, bool is_global) const;
  bool starts_update(const InstructionUses& load) const;
  Slot base_of(const InstructionUses& access) const;

  const LoweredKernel& kernel_;
  std::optional<Definitions> definitions_;
  std::multimap<Slot, const InstructionUses*> readers_;
  std::map<std::pair<std::uint32_t, bool>, bool> answers_;
};

}  // namespace ptxstep::ptx
