#pragma once

#include "replay/operators/operator_runs.hpp"
#include "replay/result/buffer_report.hpp"

namespace ptxstep {

struct LikelyCause {
  /// "algorithm", "reduction-order", "tf32", "atomics", "code", "parameters" or "undetermined".
  std::string name;
  std::string text;
};

/// Says why two operators with the same inputs gave `output` different values. `is_part` says that
/// the sides have different numbers of rows.
LikelyCause find_likely_cause(const LoadedOperator& a, const LoadedOperator& b,
                              const BufferReport& output, bool is_part);

/// Whether the two launch the same kernels in the same order.
bool launch_same_kernels(const LoadedOperator& a, const LoadedOperator& b);

/// Whether rounding in the output's type, or in TF32, could give a difference of this size.
bool is_within_rounding(const BufferReport& output);

}  // namespace ptxstep
