#pragma once

#include "snapshot/model/operator.hpp"

namespace ptxstep {

/// An operator at one place in the program, with one set of shapes and kernels. It has only the
/// tensors that it writes, and its id is its place among a snapshot's.
struct FingerprintedOperator {
  Operator op;
  std::vector<std::string> kernels;
};

/// What one call of an operator left in one tensor. The GPU writes it, and a snapshot holds it, as
/// these bytes.
struct Fingerprint {
  /// The operator's, among all the program's launches. A collective is given no launches, and has
  /// here the number of its call from its line, from 1.
  std::uint64_t first_launch = 0;
  std::uint32_t op = 0;
  std::uint16_t tensor = 0;
  std::uint16_t launches = 0;
  std::uint64_t digest = 0;
  /// The sum of the elements, each with a sign that its place decides. The difference between two
  /// tensors' projections is about the 2-norm of their difference.
  float projection = 0;
  float sum_of_squares = 0;
  float greatest_magnitude = 0;
  std::uint32_t order = 0;  ///< Counts a GPU's fingerprints from 1.
};
static_assert(sizeof(Fingerprint) == 40);

}  // namespace ptxstep
