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
  /// Whether the store sets what a loop has just polled to a constant, and a later one resets it.
  bool takes_lock(const Op& store);

 private:
  void index_registers();
  bool has_same_address(const InstructionUses& a, const InstructionUses& b) const;
  bool follows_poll(const InstructionUses& store) const;
  bool is_taken_back(const InstructionUses& store) const;
  bool is_only_stored(const InstructionUses& load, bool is_global) const;
  bool starts_update(const InstructionUses& load) const;
  Slot base_of(const InstructionUses& access) const;

  const LoweredKernel& kernel_;
  std::optional<Definitions> definitions_;
  std::multimap<Slot, const InstructionUses*> readers_;
  std::map<std::pair<std::uint32_t, bool>, bool> answers_;
  std::map<std::uint32_t, bool> lock_stores_;
};

}  // namespace ptxstep::ptx
