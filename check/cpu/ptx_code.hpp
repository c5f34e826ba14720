#pragma once

#include <map>

#include "check/core/code.hpp"
#include "check/core/extents.hpp"
#include "ptx/exec/program/lowered_kernel.hpp"

namespace ptxstep::ptx {

/// The KernelCode of a lowered kernel, in which a Pc is an op's index. It is not thread-safe.
class PtxCode final : public KernelCode {
 public:
  explicit PtxCode(const LoweredKernel& kernel) : kernel_(kernel) {}

  CodeLocation location_of(Pc pc) const override;
  std::uint64_t place_number(Pc pc) const override;
  std::string opcode_at(Pc pc) const override;
  bool runs_in_lockstep() const override { return kernel_.runs_in_lockstep; }
  Pc end_of_kernel() const override;
  bool may_be_merged_tail(Pc barrier, Pc previous, Pc access) const override;
  bool observes_other_threads() const override;
  bool has_async_proxy_stores() const override;
  bool is_in_flight_at_arrival(Pc load) const override;
  bool follows_fence(Pc store) const override;
  bool is_spin_wait(Pc access) const override;

  std::vector<Extent> shared_variables() const;
  /// Describes the value that a poll waits for, if a comparison closely follows the poll.
  std::optional<std::string> awaited_value(Pc poll, RegisterFile registers, unsigned lane) const;

 private:
  const LoweredKernel& kernel_;
  mutable std::map<std::pair<Pc, Pc>, bool> merged_tails_;
  mutable std::map<Pc, bool> loads_in_flight_;
  mutable std::map<Pc, bool> spin_waits_;
};

}  // namespace ptxstep::ptx
