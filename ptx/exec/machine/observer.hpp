#pragma once

#include "ptx/exec/machine/access.hpp"

namespace ptxstep::ptx {

/// An access as it is about to be made, with its address resolved.
struct MemoryEvent {
  Access access;              ///< Its space is never generic.
  std::uint64_t address = 0;  ///< Within that space.
  std::uint64_t length = 0;
  std::byte* host = nullptr;          ///< Null if the access is not valid.
  const BlockState* owner = nullptr;  ///< Of shared memory.
  const MappedRegion* region = nullptr;
};

/// Is told of all that a launch does. An observed launch runs on one host thread.
///
/// A `meeting` names something that threads synchronise through, by any host address that is its
/// own: that of an mbarrier's bytes, say.
class Observer {
 public:
  virtual ~Observer() = default;

  /// What the thread did so far comes before whatever follows the meeting's present phase.
  virtual void arrive(const Site& /*site*/, const void* /*meeting*/) {}
  virtual void end_phase(const void* /*meeting*/) {}
  /// The thread has seen a phase end.
  virtual void depart(const Site& /*site*/, const void* /*meeting*/) {}

  /// Bytes have been copied unchanged, between places that were located for this instruction.
  virtual void copy(const Site& /*site*/, const std::byte* /*to*/, const std::byte* /*from*/,
                    std::size_t /*size*/) {}
  /// The thread's asynchronous accesses of that kind since its last commit become a group.
  virtual void commit_group(const Site& /*site*/, Asynchrony /*kind*/) {}
  virtual void wait_for_groups(const Site& /*site*/, Asynchrony /*kind*/,
                               std::uint32_t /*most_pending*/) {}
  /// The thread's asynchronous accesses of that kind so far end before the meeting's phase does.
  virtual void signal_when_done(const Site& /*site*/, Asynchrony /*kind*/,
                                const void* /*meeting*/) {}
};

/// Null if nothing observes the launch.
inline Observer* observer_of(const Warp& warp) { return warp.block->launch->observer; }

}  // namespace ptxstep::ptx
