#pragma once

namespace ptxstep::ptx {

/// Whether the CPU gives that GPU's bits where the ISA leaves rounding open. Zero is no GPU at all.
constexpr bool is_measured_architecture(int architecture) {
  return architecture == 0 || architecture == 90;
}

struct LoweringOptions {
  bool contract = true;   ///< Fuse unrounded multiplies and adds, as ptxas does by default.
  bool observed = false;  ///< Keep each instruction whole, and say what it uses.
  int architecture = 0;   ///< That laid out the parameters: see parameter_offsets.
  /// The GPU whose results these are to be compared with.
  int modelled_architecture = 0;

  bool has_measured_model() const { return is_measured_architecture(modelled_architecture); }
};

}  // namespace ptxstep::ptx
