#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "ptx/events/step.hpp"

namespace ptxstep::ptx {

struct CodeLocation {
  std::uint32_t ptx_line = 0;
  std::string_view file;
  std::uint32_t line = 0;                 ///< Zero if unknown.
  std::optional<std::uint32_t> offset{};  ///< Set in place of `ptx_line` for machine code.
};

/// What the checkers may ask about the instructions that events name.
class KernelCode {
 public:
  virtual ~KernelCode() = default;

  virtual CodeLocation location_of(Pc pc) const = 0;
  /// Two instructions have the same number if they are on one line of the user's source.
  virtual std::uint64_t place_number(Pc pc) const = 0;
  /// Such as "add.f32".
  virtual std::string opcode_at(Pc pc) const = 0;

  /// Whether the kernel's target predates independent thread scheduling.
  virtual bool runs_in_lockstep() const { return false; }
  /// The instructions from this Pc on belong to the functions that the kernel calls.
  virtual Pc end_of_kernel() const { return no_pc; }
  /// Whether `access` may be a tail merge of two stores: the last of an early exit, and the last of
  /// the path through the barrier. `previous` is the exiting thread's access before that, or 0.
  virtual bool may_be_merged_tail(Pc /*barrier*/, Pc /*previous*/, Pc /*access*/) const {
    return false;
  }

  /// Whether a thread can learn how far another has got, other than at a block's barrier.
  virtual bool observes_other_threads() const { return true; }
  /// Whether anything stores to shared memory through the async proxy.
  virtual bool has_async_proxy_stores() const { return false; }
  /// Whether the thread goes on to arrive at an mbarrier before anything waits for this load.
  virtual bool is_in_flight_at_arrival(Pc /*load*/) const { return false; }
  /// As AccessSemantics::follows_fence.
  virtual bool follows_fence(Pc /*store*/) const { return false; }
  /// Whether the access reads an address that its thread spins on until the value changes.
  virtual bool is_spin_wait(Pc /*access*/) const { return false; }

  bool has_line(Pc pc) const { return location_of(pc).line != 0; }
};

}  // namespace ptxstep::ptx
