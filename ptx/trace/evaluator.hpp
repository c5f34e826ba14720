#pragma once

#include <span>

#include "ptx/exec/machine/state.hpp"
#include "ptx/trace/sites.hpp"

namespace ptxstep::ptx {

/// Computes one instruction's results from given operands, as the PTX ISA defines, with no fusion.
class Evaluator {
 public:
  explicit Evaluator(const TracedKernel& kernel);
  Evaluator(const Evaluator&) = delete;
  Evaluator& operator=(const Evaluator&) = delete;

  void set_input(const Input& input, unsigned lane, std::uint64_t bits);
  /// Runs a Compute, Shuffle or Collective site. Returns false if it cannot run on those lanes. The
  /// carry flag persists from one call to the next.
  bool run(const TraceSite& site, LaneMask lanes = 1);
  std::uint64_t result(const TraceSite& site, std::size_t index, unsigned lane = 0);

 private:
  Tally tally_;
  LaunchState launch_;
  BlockState block_;
  Warp warp_;
};

}  // namespace ptxstep::ptx
