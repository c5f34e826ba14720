#pragma once

#include "check/core/code.hpp"
#include "ptx/container/machine_code.hpp"

namespace ptxstep::ptx {

/// Machine code as a GPU has loaded it.
class LoadedCode final : public KernelCode {
 public:
  /// `starts` has the distance of each of the code's functions from the kernel, where known.
  LoadedCode(const MachineCode& code, std::vector<std::optional<std::int64_t>> starts)
      : code_(code), starts_(std::move(starts)) {}

  const MachineCode& machine_code() const { return code_; }
  /// Converts a distance from the kernel's first instruction, which is what patches report.
  Pc pc_at(int distance) const;
  int distance_of(Pc pc) const;

  CodeLocation location_of(Pc pc) const override;
  std::uint64_t place_number(Pc pc) const override;
  std::string opcode_at(Pc /*pc*/) const override { return "__syncwarp"; }
  Pc end_of_kernel() const override;
  /// It may be if the path through the barrier loads something that the other path does not.
  bool may_be_merged_tail(Pc barrier, Pc previous, Pc access) const override {
    return code_.has_load_between(previous < access ? std::max(barrier, previous) : barrier,
                                  access);
  }

 private:
  const MachineCode& code_;
  std::vector<std::optional<std::int64_t>> starts_;
  mutable std::vector<std::string_view> files_;  ///< In the order in which they were met.
};

}  // namespace ptxstep::ptx
