#pragma once

#include <span>

#include "ptx/exec/machine/state.hpp"
#include "ptx/trace/sites.hpp"

namespace ptxstep::ptx {

/// Works out what the PTX says that one instruction gives, from any operands. Nothing is fused.
class Evaluator {
 public:
  explicit Evaluator(const TracedKernel& kernel);
  Evaluator(const Evaluator&) = delete;
  Evaluator& operator=(const Evaluator&) = delete;

  void set_input(const Input& input, unsigned lane, std::uint64_t bits);
  /// For a site that computes, shuffles or is collective. False if it cannot run on those lanes.
  /// A carry goes from one call to the next.
  bool run(const TraceSite& site, LaneMask lanes = 1);
  std::uint64_t result(const TraceSite& site, std::size_t index, unsigned lane = 0);

 private:
  Tally tally_;
  LaunchState launch_;
  BlockState block_;
  Warp warp_;
};

}  // namespace ptxstep::ptx
