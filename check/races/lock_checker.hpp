#pragma once

#include "check/core/context.hpp"

namespace ptxstep::ptx {

/// Finds locks that threads take by a volatile test and then a store. Each thread's test follows
/// the last owner's release, so the accesses look ordered in any schedule in which the lock holds.
class LockChecker {
 public:
  explicit LockChecker(Context& context) : context_(context) {}

  void on(const MemoryAccess& event) {
    if (event.semantics.takes_lock) {
      take(event);
    }
  }

 private:
  void take(const MemoryAccess& event);

  Context& context_;
  /// By address and, for shared memory, by block.
  std::map<std::pair<std::uint64_t, std::optional<std::uint32_t>>, ThreadStep> first_owners_;
};

}  // namespace ptxstep::ptx
