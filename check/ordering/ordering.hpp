#pragma once

#include <deque>
#include <map>
#include <optional>
#include <utility>

#include "check/core/context.hpp"
#include "check/ordering/vector_clock.hpp"

namespace ptxstep::ptx {

/// One value for each of the scopes Cta, Cluster and Gpu.
template <typename T>
struct PerScope : std::array<T, 3> {
  T& operator[](MemoryScope scope) { return this->at(static_cast<std::size_t>(scope) - 1); }
  const T& operator[](MemoryScope scope) const {
    return this->at(static_cast<std::size_t>(scope) - 1);
  }
};

/// One warp's vector clocks, which order its accesses after those of other threads.
struct WarpOrder {
  VectorClock common;
  LaneMask diverged_lanes = 0;  ///< The lanes whose clocks, in `apart`, are ahead of `common`.
  std::vector<VectorClock> apart;
  PerScope<VectorClock> fenced;  ///< What the warp's next strong store releases.
  LaneMask fenced_lanes =
      0;  ///< The lanes that have run a fence, or synchronised with one that has.
  bool has_fenced_mbarrier_inits = false;
  PerScope<VectorClock> seen;  ///< What its relaxed loads have seen, and a fence would acquire.
  /// When each lane committed the groups that it has not waited for.
  std::map<std::pair<Asynchrony, unsigned>, std::deque<std::uint32_t>> groups;

  const VectorClock& of(unsigned lane) const {
    return (diverged_lanes >> lane & 1U) != 0 ? apart[lane] : common;
  }
};

struct BlockOrder {
  struct BarrierClocks {
    VectorClock clock;
    PerScope<VectorClock> fenced;
    std::vector<VectorClock::Span> arrivals;
  };

  std::uint32_t number = 0;
  std::uint32_t proxy_fence_time = 0;  ///< The time of the last proxy fence in the block.
  std::vector<WarpOrder> warps;
  std::array<BarrierClocks, 16> barriers;
};

/// The agent that makes a thread's accesses of that kind.
std::uint32_t agent_of(std::uint32_t thread, Asynchrony kind);

/// The memory model's "happens before", built up as threads synchronise.
class Ordering {
 public:
  explicit Ordering(Context& context)
      : context_(context),
        blocks_(context.blocks),
        is_strict_(context.launch.strictness != Strictness::Lenient),
        can_acquire_(context.launch.code.observes_other_threads()) {}

  /// The timestamp for an access made now.
  std::uint32_t now() const { return now_; }
  const BlockOrder& order_of(std::uint32_t resident) const { return orders_[resident]; }

  void on(const BlockStart& start);
  void on(const MemoryAccess& event) {
    advance_to(event.step);
    const AccessSemantics& semantics = event.semantics;
    if ((semantics.is_strong && !semantics.is_implicit) ||
        (semantics.follows_fence && can_acquire_ && allows_leniency())) {
      synchronize_through(event);
    }
  }
  void on(const WarpSync& sync);
  void on(const BarrierArrival& arrival);
  void on(const BarrierRelease& release);
  void on(const Fence& fence);
  void on(const ProxyFence& fence);
  void on(const DependencyWait& wait);
  void on(const PhaseArrival& arrival);
  void on(const PhaseEnd& end);
  void on(const PhaseWait& wait);
  void on(const AsyncCommit& commit);
  void on(const AsyncWait& wait);
  void on(const AsyncSignal& signal);

  bool is_of_whole_block(const BarrierRelease& release) const;
  /// The narrowest scope that holds both blocks.
  MemoryScope scope_between(std::uint32_t block, std::uint32_t other) const;
  /// The lanes that come after a wait for the launch that this one depends on.
  LaneMask lanes_past_dependency(const WarpStep& step) const;
  /// The global addresses through which a thread has released anything to the whole GPU.
  std::vector<std::uint64_t> released_addresses() const;

 private:
  struct Phases {
    std::optional<VectorClock> arriving;
    VectorClock ended;
  };
  struct PhasedBarrier {
    Phases all;
    Phases local;  ///< Without other blocks' arrivals. It is kept only in a strict run.
    bool has_remote_arrivals = false;
  };
  /// For each scope, what the last block or cluster to store there has released within itself.
  using ReleaseClocks = PerScope<std::optional<VectorClock>>;

  /// (0, address) for global memory, or (resident block + 1, address) for shared memory.
  using Place = std::pair<std::uint32_t, std::uint64_t>;

  /// Time advances only between instructions, and only if something has been released.
  void advance_to(const WarpStep& step) {
    if (has_released_ && step.tick != tick_) {
      has_released_ = false;
      ++now_;
    }
    tick_ = step.tick;
  }
  /// Advances the time to `step`, and returns its warp's clocks.
  WarpOrder& enter(const WarpStep& step);
  std::uint32_t release_time();
  void acquire(const WarpStep& step, LaneMask lanes, const VectorClock& more);
  /// Whether to follow a rule that the ISA lacks. If so, only a strict run can show if it mattered.
  bool allows_leniency();
  void observe(const WarpStep& step, MemoryScope needed, const VectorClock& clock);
  VectorClock clock_to_release(const WarpStep& step, LaneMask lanes);
  void arrive(PhasedBarrierId barrier, const VectorClock& clock, bool is_remote);
  void synchronize_through(const MemoryAccess& event);
  void load_strongly(const MemoryAccess& event, LaneMask lanes, const Place& place);
  void store_strongly(const MemoryAccess& event, LaneMask lanes, const Place& place);

  Context& context_;
  const ResidentBlocks& blocks_;
  bool is_strict_;
  /// If no thread looks at what it reads, any of them may come first, and none can rely on another.
  bool can_acquire_;
  PerBlock<BlockOrder> orders_;
  std::uint32_t now_ = 1;
  std::uint64_t tick_ = 0;
  bool has_released_ = false;
  std::map<PhasedBarrierId, PhasedBarrier> phased_barriers_;
  std::map<Place, ReleaseClocks> release_clocks_;
  /// The last join's operands and result. Consecutive lanes tend to acquire the same clock.
  std::array<VectorClock, 3> last_join_;
};

}  // namespace ptxstep::ptx
