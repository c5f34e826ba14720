#pragma once

// Events that only an event source with access to the registers can emit.

#include "ptx/events/events.hpp"

namespace ptxstep::ptx {

/// The lanes are about to test the guard predicate of an instruction that is not control flow.
struct GuardTest {
  WarpStep step;
  RegisterFile registers;
};

/// The lanes whose guard is true are about to run an instruction. Its accesses follow, and then
/// InstructionEnd. This event object must stay alive until then.
struct InstructionStart {
  WarpStep step;
  RegisterFile registers;
  std::uint32_t instruction = 0;  ///< Its number in the PTX.
  bool is_partial = false;        ///< The instruction is completed later, as after a wait.
};

/// The next instruction is a collective, which these lanes complete together.
struct CollectiveStart {
  LaneMask participants = 0;
  std::array<LaneMask, warp_size> masks;
};

/// The lanes have reached a branch, a call or a barrier. The guard has not been applied yet.
struct ControlTransfer {
  WarpStep step;
  RegisterFile registers;
};

/// The instruction has copied bytes unchanged between two locations that it accessed.
struct ByteCopy {
  const std::byte* to = nullptr;
  const std::byte* from = nullptr;
  std::size_t size = 0;
};

/// The lanes' stacks hold nothing beyond `size` bytes, as when a function is entered.
struct StackTruncation {
  WarpStep step;
  std::uint64_t size = 0;
};

/// An argument or a result has been copied from one frame of a lane's stack to another.
struct StackCopy {
  WarpStep step;
  std::uint64_t to = 0;
  std::uint64_t from = 0;
  std::uint32_t size = 0;
};

/// A register has been restored to its value from before a recursive call.
struct RegisterRestore {
  WarpStep step;
  Slot slot = 0;
};

}  // namespace ptxstep::ptx
