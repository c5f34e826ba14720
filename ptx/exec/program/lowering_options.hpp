#pragma once

namespace ptxstep::ptx {

/// Whether the CPU matches that GPU bit for bit where the ISA leaves rounding open. Architecture
/// zero means that there is no GPU to match.
constexpr bool is_measured_architecture(int architecture) {
  return architecture == 0 || architecture == 90;
}

struct LoweringOptions {
  bool contract = true;   ///< Fuse unrounded multiplies and adds, as ptxas does by default.
  bool observed = false;  ///< Keep each instruction whole, and record its operands.
  int architecture = 0;   ///< Decides the parameters' layout: see parameter_offsets.
  /// The architecture of the GPU whose results the CPU's will be compared with.
  int modelled_architecture = 0;

  bool has_measured_model() const { return is_measured_architecture(modelled_architecture); }
};

}  // namespace ptxstep::ptx
