#pragma once

#include "ptx/exec/program/gpu_model.hpp"

namespace ptxstep::ptx {

/// Whether the CPU matches that GPU bit for bit where the ISA leaves rounding open. Architecture
/// zero means that there is no GPU to match.
constexpr bool is_measured_architecture(int architecture) {
  return architecture == 0 || architecture == measured_architecture;
}

struct LoweringOptions {
  bool contract = true;   ///< Fuse unrounded multiplies and adds, as ptxas does by default.
  bool observed = false;  ///< Keep each instruction whole, and record its operands.
  int architecture = 0;   ///< Decides the parameters' layout: see parameter_offsets.
  /// The architecture of the GPU to imitate. Zero means an H100's, or the PTX's target if later.
  int modelled_architecture = 0;
};

}  // namespace ptxstep::ptx
