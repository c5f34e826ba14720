#pragma once

#include "check/core/execution.hpp"
#include "check/core/extents.hpp"
#include "check/core/finding_log.hpp"
#include "check/ordering/ordering.hpp"
#include "check/races/race_groups.hpp"
#include "check/races/volatile_reads.hpp"
#include "check/shadow/deferred_reads.hpp"
#include "check/shadow/shadow_memory.hpp"

namespace ptxstep::ptx {

/// Finds two accesses to one place, one of them a write, that nothing orders.
class Races {
 public:
  Races(const LoweredKernel& kernel, FindingLog& log, const Extents& extents,
        const Ordering& ordering)
      : log_(log),
        extents_(extents),
        ordering_(ordering),
        groups_(log),
        volatile_reads_(kernel),
        has_lockstep_(kernel.runs_in_lockstep) {}

  void check(const Execution& execution, const Accesses& accesses, LaneMask lanes,
             const BlockOrder& order, ShadowMemory& shadow, DeferredReads* deferred) {
    if (deferred == nullptr ||
        !defer_read(*execution.rule, accesses, lanes, order.number, *deferred)) {
      check_now(execution, accesses, lanes, order, shadow, deferred);
    }
  }
  /// Once the instruction has run: stores that left the value as it was do not race with each
  /// other.
  void settle_stores() {
    if (!concurrent_stores_.empty()) {
      report_concurrent_stores();
    }
  }

  /// The last store that is known of, leaving out polls that changed nothing.
  static std::optional<ShadowAccess> last_store(ShadowMemory& shadow, std::uint64_t offset);

 private:
  struct Visit {
    const Execution& execution;
    const Accesses& accesses;
    const VectorClock* clock = nullptr;
    std::uint32_t block_time = 0;
    unsigned lane = 0;
    ShadowAccess access;
    bool is_idle = false;  ///< Known only of polls and volatile stores.
    /// Later stores by threads are out of this access's sight.
    std::uint32_t proxy_fence_time = UINT32_MAX;

    bool follows(const ShadowAccess& earlier) const;
    /// Slower, and sees too what orders only reads.
    bool is_safe_after(const ShadowAccess& earlier) const;
    bool follows_identical_store(const IdenticalStores& identical, std::size_t cell) const;
  };
  struct Conflict {
    Site site;
    ShadowAccess earlier;
    ShadowAccess later;
    Extent extent;
    std::uint64_t address = 0;
    std::uint64_t length = 0;
    bool lacks_proxy_fence = false;
  };
  struct ConcurrentStore {
    Conflict conflict;
    const std::byte* host = nullptr;
    Bytes before;
  };

  ShadowAccess shadow_access_of(const Rule& rule, const Accesses& accesses, std::uint32_t block);
  bool may_overlap(const ShadowAccess& a, const ShadowAccess& b) const;
  bool defer_read(const Rule& rule, const Accesses& accesses, LaneMask lanes, std::uint32_t block,
                  DeferredReads& deferred);
  void check_now(const Execution& execution, const Accesses& accesses, LaneMask lanes,
                 const BlockOrder& order, ShadowMemory& shadow, DeferredReads* deferred);
  static void catch_up(DeferredReads& deferred, const ByteRange& written, std::uint32_t block_time,
                       ShadowMemory& shadow);
  void visit_lane(Visit& visit, ShadowMemory& shadow);
  void visit_store(Visit& visit, ShadowMemory::Page& page, std::size_t cell, std::uint64_t offset);
  void check_others_before_store(Visit& visit, ShadowMemory::Page& page, std::size_t cell,
                                 std::uint64_t offset, bool is_concurrent);
  void check_overflow_reads(const Visit& visit, const ShadowAccess& write, ShadowMemory::Page& page,
                            std::size_t cell, std::uint64_t offset);
  void visit_other(Visit& visit, ShadowMemory::Page& page, std::size_t cell, std::uint64_t offset);
  Conflict conflict_of(const Visit& visit, const ShadowAccess& earlier, std::uint64_t offset) const;
  static std::string_view what_is_lacking(const Conflict& conflict);
  void report(const Conflict& conflict);
  void report_concurrent_stores();

  FindingLog& log_;
  const Extents& extents_;
  const Ordering& ordering_;
  RaceGroups groups_;
  VolatileReads volatile_reads_;
  bool has_lockstep_;
  std::vector<ConcurrentStore> concurrent_stores_;
};

}  // namespace ptxstep::ptx
