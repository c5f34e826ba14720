#pragma once

// Monte Carlo arithmetic: each result that PTX leaves inexact is perturbed by a random fraction of
// its error bound. The change in an output shows how much error those instructions can explain.

#include <cstdint>
#include <string>
#include <string_view>

#include "ptx/syntax/module.hpp"

namespace ptxstep::sweep {

/// Errors are scaled up by this factor, so that later roundings do not erase them.
constexpr double perturbation_gain = 32;

/// Which results to perturb, besides those of approximate instructions and float atomics.
struct Perturbation {
  bool products = false;     ///< Each `mul` that may be fused into a sum.
  bool fused = false;        ///< The product in an `fma`, which another compiler may round.
  bool tensor_sums = false;  ///< Each `mma`, for a GPU whose rounding the CPU does not model.
  std::uint32_t seed = 0;
  bool is_negated = false;  ///< Reverses the sign of every error that the seed gives.
};

/// Returns the module's text with the errors added, for the CPU. Empty if nothing is perturbed.
std::string perturb_ptx(const ptx::Module& module, std::string_view kernel,
                        const Perturbation& perturbation);

}  // namespace ptxstep::sweep
