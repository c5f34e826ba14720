#pragma once

#include <map>

#include "check/core/code.hpp"
#include "check/core/extents.hpp"
#include "ptx/exec/program/lowered_kernel.hpp"

namespace ptxstep::ptx {

/// A lowered kernel, in which a Pc is the number of an op. It is for one thread.
class PtxCode final : public KernelCode {
 public:
  explicit PtxCode(const LoweredKernel& kernel) : kernel_(kernel) {}

  CodeLocation location_of(Pc pc) const override;
  std::uint64_t place_number(Pc pc) const override;
  std::string opcode_at(Pc pc) const override;
  bool runs_in_lockstep() const override { return kernel_.runs_in_lockstep; }
  Pc end_of_kernel() const override;
  bool may_be_merged_tail(Pc barrier, Pc access) const override;

  std::vector<Extent> shared_variables() const;
  /// The number that a polled value is next compared with, if that is plain to see.
  std::optional<std::string> awaited_value(Pc poll, RegisterFile registers, unsigned lane) const;

 private:
  const LoweredKernel& kernel_;
  mutable std::map<std::pair<Pc, Pc>, bool> merged_tails_;
};

}  // namespace ptxstep::ptx
