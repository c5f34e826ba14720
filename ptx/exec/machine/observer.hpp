#pragma once

#include <span>

#include "ptx/events/events.hpp"
#include "ptx/exec/machine/access.hpp"

namespace ptxstep::ptx {

/// The executor fills in the event's lanes and addresses, and leaves the rest to the observer.
struct Accesses {
  const Op& op;
  Warp& warp;
  const BlockState* owner = nullptr;  ///< The block whose shared memory is accessed, if any.
  MemoryAccess& event;
};

/// Receives callbacks for everything that a launch does on one host thread.
///
/// A `barrier` argument identifies a synchronisation object by a host address that is unique to it,
/// such as the address of an mbarrier's bytes.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void start_block(BlockState& /*block*/) {}
  /// Called before each warp of the cluster gets a turn. The state may be saved or restored here.
  virtual void start_round(ClusterState& /*cluster*/) {}
  /// Must pass its arguments to `run_ops`. The ops belong to one instruction, and none of them
  /// changes the control flow of `lanes`.
  virtual void execute(std::span<const Op> ops, Warp& warp, LaneMask lanes) = 0;
  /// Lets an observer run many instructions in one call. It may run any number of the first ops
  /// that are in a `plain_run` and are each a whole instruction. Returns how many.
  virtual std::size_t execute_straight(std::span<const Op> /*ahead*/, Warp& /*warp*/,
                                       LaneMask /*lanes*/) {
    return 0;
  }
  /// Called when a path reaches a control-flow op, before the op's guard is applied.
  virtual void reach(const Op& /*op*/, Warp& /*warp*/, LaneMask /*lanes*/) {}
  /// Called just after a path enters its innermost call, and just before it leaves that call.
  virtual void enter_call(Warp& /*warp*/, const Path& /*path*/) {}
  virtual void leave_call(Warp& /*warp*/, const Path& /*path*/) {}

  virtual void access(const Accesses& /*accesses*/) {}
  /// Returns true to continue past an access that would fault. The access then reads zeros, and
  /// writes nothing.
  virtual bool tolerate(const Site& /*site*/, const Access& /*access*/, std::uint64_t /*address*/,
                        const Fault& /*fault*/) {
    return false;
  }

  /// Called when all of a warp's live lanes have reached their block's barrier `number`.
  virtual void arrive_at_barrier(Warp& /*warp*/, std::uint32_t /*number*/) {}
  virtual void release_barrier(BlockState& /*block*/, std::uint32_t /*number*/) {}

  /// A release: the thread's earlier accesses happen before the end of the barrier's current phase.
  virtual void arrive(const Site& /*site*/, const void* /*barrier*/) {}
  virtual void end_phase(const void* /*barrier*/) {}
  /// An acquire: the thread has seen a phase of the barrier end.
  virtual void wait_for_phase(const Site& /*site*/, const void* /*barrier*/) {}

  /// Called after bytes are copied unchanged between host pointers that this instruction located.
  virtual void copy(const Site& /*site*/, const std::byte* /*to*/, const std::byte* /*from*/,
                    std::size_t /*size*/) {}
  /// The thread's asynchronous accesses of that kind since its last commit become a group.
  virtual void commit_group(const Site& /*site*/, Asynchrony /*kind*/) {}
  virtual void wait_for_groups(const Site& /*site*/, Asynchrony /*kind*/,
                               std::uint32_t /*max_pending*/) {}
  /// The thread's earlier asynchronous accesses of that kind complete before the barrier's phase
  /// ends.
  virtual void signal_when_done(const Site& /*site*/, Asynchrony /*kind*/,
                                const void* /*barrier*/) {}

  /// Called before the warp asks for `count` registers for each thread.
  virtual void request_registers(const Site& /*site*/, std::uint32_t /*count*/) {}

  /// Describes what a hung thread is polling, if anything. May move `hang` to the polling line.
  virtual std::string describe_polling(const Site& /*site*/, Finding* /*hang*/) { return {}; }
};

/// Null if nothing observes the launch.
inline Observer* observer_of(const Warp& warp) { return warp.block->launch->observer; }

/// Runs each op under its guard, except a collective, whose guard has already been applied.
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
