#pragma once

#include <map>

#include "check/core/launch_accesses.hpp"
#include "check/ordering/ordering.hpp"

namespace ptxstep::ptx {

/// Gathers a launch's LaunchAccesses.
class AccessRecorder {
 public:
  AccessRecorder(const Context& context, const Ordering& ordering)
      : context_(context), ordering_(ordering) {}

  void on(const BlockStart& start) { has_triggered_.start(start.resident) = false; }
  void on(const DependentsTrigger& trigger);
  void add(const MemoryAccess& event, LaneMask lanes);
  /// Takes in what another host thread's blocks did.
  void add(const AccessRecorder& other);

  LaunchAccesses result() const;

 private:
  /// The Pc, and InstructionAccesses' `writes`, `precedes_wait` and `follows_trigger`.
  using Key = std::tuple<Pc, bool, bool, bool>;
  struct Gathered {
    InstructionAccesses accesses;
    std::vector<ByteRange> recent;  ///< Not yet merged into `accesses`.
  };

  void add(const MemoryAccess& event, LaneMask lanes, bool precedes_wait);

  const Context& context_;
  const Ordering& ordering_;
  PerBlock<bool> has_triggered_;
  std::map<Key, Gathered> gathered_;
  bool triggers_before_wait_ = false;
};

}  // namespace ptxstep::ptx
