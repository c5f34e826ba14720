#pragma once

#include "check/core/checker_set.hpp"
#include "check/ordering/ordering.hpp"
#include "check/races/access_history.hpp"
#include "check/races/access_recorder.hpp"
#include "check/races/block_lifetimes.hpp"
#include "check/races/deferred_reads.hpp"
#include "check/races/race_reporter.hpp"

namespace ptxstep::ptx {

/// Thrown when a buffer is first written after reads of it were dropped. The run must begin again.
struct ReadsWereNeeded : std::exception {
  explicit ReadsWereNeeded(std::uint64_t buffer) : address(buffer) {}
  std::uint64_t address;
};

/// Finds data races: two unordered accesses to one location, at least one of them a write.
class RaceChecker {
 public:
  explicit RaceChecker(Context& context)
      : context_(context),
        ordering_(context),
        reporter_(context),
        lifetimes_(context, ordering_),
        recorder_(context, ordering_),
        has_lockstep_(context.launch.code.runs_in_lockstep()),
        defers_reads_(!context.launch.code.has_async_proxy_stores()) {}

  template <typename Event>
    requires Consumes<Ordering, Event>
  void on(const Event& event) {
    ordering_.on(event);
  }
  void on(const BlockStart& start);
  void on(const BarrierRelease& release);
  void on(const MemoryAccess& event);
  void on(const ThreadExit& exit) { lifetimes_.on(exit); }
  void on(const DependentsTrigger& trigger) { recorder_.on(trigger); }
  /// Stores that left the value as it was do not race with each other.
  void on(const InstructionEnd& /*end*/) {
    if (!concurrent_stores_.empty()) {
      report_concurrent_stores();
    }
  }

  /// The last store to the location that one lane of `event` accessed.
  std::optional<ThreadStep> last_store_before(const MemoryAccess& event, unsigned lane);
  /// The access history of each global buffer, by the buffer's address.
  const std::map<std::uint64_t, AccessHistory>& buffers() const { return buffers_.all(); }
  const std::set<Pc>& racing_loads() const { return reporter_.racing_loads(); }
  AccessRecorder& recorder() { return recorder_; }

 private:
  struct Block {
    AccessHistory shared;
    DeferredReads deferred;
  };
  struct Visit {
    const MemoryAccess& event;
    const VectorClock* clock = nullptr;
    std::uint32_t block_time = 0;
    unsigned lane = 0;
    ShadowAccess access;
    bool is_silent = false;  ///< Leaves memory unchanged. Set only for polls and volatile stores.
    bool is_pipelined = false;
    /// For an access through the async proxy, the layer that must cover threads' earlier accesses.
    std::optional<Layer> proxy_layer{};

    bool follows(const ShadowAccess& earlier) const;
    bool covers(const ShadowAccess& earlier, Layer layer) const {
      return clock->covers(earlier.block, earlier.agent, earlier.time, layer);
    }
    /// Whether a restricted fence, or a wait for a copy's reads, has put the two in order.
    bool follows_in_part(const ShadowAccess& earlier) const;
    bool follows_identical_store(const IdenticalStores& identical, std::size_t cell) const;
  };
  struct ConcurrentStore {
    Conflict conflict;
    const std::byte* host = nullptr;
    Bytes before;
  };

  AccessHistory& history_of(const MemoryAccess& event);
  ShadowAccess shadow_access_of(const MemoryAccess& event) const;
  bool may_overlap(const ShadowAccess& a, const ShadowAccess& b) const;
  void check_access(const MemoryAccess& event, LaneMask lanes);
  void check_used_elements(const MemoryAccess& event, LaneMask lanes);
  bool defer_read(const MemoryAccess& event, LaneMask lanes, DeferredReads& deferred);
  void check_now(const MemoryAccess& event, LaneMask lanes, AccessHistory& shadow,
                 DeferredReads* deferred);
  static void catch_up(DeferredReads& deferred, const ByteRange& written, std::uint32_t block_time,
                       AccessHistory& shadow);
  void visit_lane(Visit& visit, AccessHistory& shadow);
  void visit_store(Visit& visit, AccessHistory::Page& page, std::size_t cell, std::uint64_t offset);
  void check_others_before_store(Visit& visit, AccessHistory::Page& page, std::size_t cell,
                                 std::uint64_t offset, bool is_concurrent);
  void check_overflow_reads(const Visit& visit, const ShadowAccess& write,
                            AccessHistory::Page& page, std::size_t cell, std::uint64_t offset);
  void visit_other(Visit& visit, AccessHistory::Page& page, std::size_t cell, std::uint64_t offset);
  void check_unordered(const Visit& visit, const ShadowAccess& earlier, const ShadowAccess& later,
                       std::uint64_t offset);
  bool lacks_proxy_fence(const Visit& visit, const ShadowAccess& earlier) const;
  void check_proxies(const Visit& visit, const AccessHistory::Page& page, std::size_t cell,
                     std::uint64_t offset);
  void check_coherence(const Visit& visit, AccessHistory& shadow, std::uint64_t offset);
  static Conflict conflict_of(const Visit& visit, const ShadowAccess& earlier, std::uint64_t offset,
                              Conflict::Flaw flaw = Conflict::Flaw::Unordered);
  void report_concurrent_stores();

  Context& context_;
  Ordering ordering_;
  RaceReporter reporter_;
  BlockLifetimes lifetimes_;
  AccessRecorder recorder_;
  PerBlock<Block> blocks_;
  CachedMap<AccessHistory> buffers_;
  bool has_lockstep_;
  bool defers_reads_;  ///< A barrier is not enough to order a read before an async-proxy store.
  std::vector<ConcurrentStore> concurrent_stores_;
};

}  // namespace ptxstep::ptx
