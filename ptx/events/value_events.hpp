#pragma once

// The events that only a source which sees registers can give.

#include "ptx/events/events.hpp"

namespace ptxstep::ptx {

/// The lanes are about to test the guard of an instruction that does not redirect them.
struct GuardTest {
  WarpStep step;
  RegisterFile registers;
};

/// The lanes that the guard lets through are about to run an instruction. Its accesses follow, and
/// then InstructionEnd. The event itself must last until then.
struct InstructionStart {
  WarpStep step;
  RegisterFile registers;
  std::uint32_t instruction = 0;  ///< Its number in the PTX.
  bool is_partial = false;        ///< The rest of it comes later, as after a wait.
};

/// The next instruction is a collective, which these lanes complete together.
struct CollectiveStart {
  LaneMask participants = 0;
  std::array<LaneMask, warp_size> masks;
};

/// The lanes have come to a branch, a call or a barrier. Its guard has not been applied.
struct ControlTransfer {
  WarpStep step;
  RegisterFile registers;
};

/// The instruction has copied bytes unchanged, between places that it accessed.
struct ByteCopy {
  const std::byte* to = nullptr;
  const std::byte* from = nullptr;
  std::size_t size = 0;
};

/// The lanes' stacks hold nothing beyond that size, as when a function is entered.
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

/// A register has the value that it had before a recursive call.
struct RegisterRestore {
  WarpStep step;
  Slot slot = 0;
};

}  // namespace ptxstep::ptx
