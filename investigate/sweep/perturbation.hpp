#pragma once

// Monte Carlo arithmetic: each result that PTX leaves inexact is moved by a random share of its
// error bound. How far an output then moves is what those instructions can account for.

#include <cstdint>
#include <string>
#include <string_view>

#include "ptx/syntax/module.hpp"

namespace ptxstep::sweep {

/// Errors are made this many times their bounds, so that later roundings do not swallow them.
constexpr double perturbation_gain = 32;

/// Which results are left open, besides those of approximate instructions and float atomics.
struct Perturbation {
  bool products = false;     ///< Of a `mul` that may be fused into a sum.
  bool fused = false;        ///< Of the product in an `fma`, which another compiler may round.
  bool tensor_sums = false;  ///< Of `mma`, on a GPU whose rounding the CPU does not know.
  std::uint32_t seed = 0;
  bool is_negated = false;  ///< Every error is the opposite of that seed's.
};

/// The module's text with those errors added, for the CPU. Empty if the kernel has no such result.
std::string perturb_ptx(const ptx::Module& module, std::string_view kernel,
                        const Perturbation& perturbation);

}  // namespace ptxstep::sweep
