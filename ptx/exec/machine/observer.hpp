#pragma once

#include <span>

#include "ptx/events/events.hpp"
#include "ptx/exec/machine/access.hpp"

namespace ptxstep::ptx {

/// The executor fills in the event's lanes and places, and leaves the rest to the observer.
struct Accesses {
  const Op& op;
  Warp& warp;
  const BlockState* owner = nullptr;  ///< Of shared memory.
  MemoryAccess& event;
};

/// Is told of all that a launch does on one host thread.
///
/// A `barrier` names something that threads synchronise through, by any host address that is its
/// own: that of an mbarrier's bytes, say.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void start_block(BlockState& /*block*/) {}
  /// Each of its warps is about to have a turn. Its state may be saved here, or put back.
  virtual void start_round(ClusterState& /*cluster*/) {}
  /// Must call `run_ops` with these. They are part of one instruction, and none redirects `lanes`.
  virtual void execute(std::span<const Op> ops, Warp& warp, LaneMask lanes) = 0;
  /// A path has come to an op that may redirect it. Its guard has not been applied.
  virtual void reach(const Op& /*op*/, Warp& /*warp*/, LaneMask /*lanes*/) {}
  /// The path's last call has just been entered, or is about to be left.
  virtual void enter_call(Warp& /*warp*/, const Path& /*path*/) {}
  virtual void leave_call(Warp& /*warp*/, const Path& /*path*/) {}

  virtual void access(const Accesses& /*accesses*/) {}
  /// True to go on past an access that would fault. It then reads zeros, and writes nothing.
  virtual bool tolerate(const Site& /*site*/, const Access& /*access*/, std::uint64_t /*address*/,
                        const Fault& /*fault*/) {
    return false;
  }

  /// All of a warp's lanes that have not exited are at that barrier of their block.
  virtual void arrive_at_barrier(Warp& /*warp*/, std::uint32_t /*number*/) {}
  virtual void release_barrier(BlockState& /*block*/, std::uint32_t /*number*/) {}

  /// What the thread did so far comes before whatever follows the barrier's present phase.
  virtual void arrive(const Site& /*site*/, const void* /*barrier*/) {}
  virtual void end_phase(const void* /*barrier*/) {}
  /// The thread has seen a phase end.
  virtual void depart(const Site& /*site*/, const void* /*barrier*/) {}

  /// Bytes have been copied unchanged, between places that were located for this instruction.
  virtual void copy(const Site& /*site*/, const std::byte* /*to*/, const std::byte* /*from*/,
                    std::size_t /*size*/) {}
  /// The thread's asynchronous accesses of that kind since its last commit become a group.
  virtual void commit_group(const Site& /*site*/, Asynchrony /*kind*/) {}
  virtual void wait_for_groups(const Site& /*site*/, Asynchrony /*kind*/,
                               std::uint32_t /*max_pending*/) {}
  /// The thread's asynchronous accesses of that kind so far end before the barrier's phase does.
  virtual void signal_when_done(const Site& /*site*/, Asynchrony /*kind*/,
                                const void* /*barrier*/) {}

  /// What a thread that seems to hang is polling, if anything. It may move `hang` to the poll.
  virtual std::string describe_polling(const Site& /*site*/, Finding* /*hang*/) { return {}; }
};

/// Null if nothing observes the launch.
inline Observer* observer_of(const Warp& warp) { return warp.block->launch->observer; }

/// A collective's guard has been applied by the time that it completes.
inline void run_ops(std::span<const Op> ops, Warp& warp, LaneMask lanes) {
  for (const Op& op : ops) {
    const LaneMask on =
        op.flow == Flow::Next ? lanes & (warp.predicate(op.guard) ^ op.guard_flip) : lanes;
    if (on != 0) {
      op.handler(op, warp, on);
    }
  }
}

}  // namespace ptxstep::ptx
