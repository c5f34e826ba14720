#pragma once

#include "replay/diff/compare_launches.hpp"
#include "replay/operators/operator_runs.hpp"

namespace ptxstep {

/// An input that already differed when two operators began.
struct DifferingInput {
  const Operand* a = nullptr;
  const Operand* b = nullptr;
  BufferReport figures;
};

struct OperatorComparison {
  LaunchReport report;
  std::vector<DifferingInput> inputs;
};

/// Returns a report that names both operators and their kernels, and has no results yet.
LaunchReport begin_operator_report(const LoadedOperator& a, const LoadedOperator& b);

/// Compares the tensors of two operators of one kind, all of whose launches ran to their end.
OperatorComparison compare_operators(const LoadedOperator& a, const LoadedOperator& b,
                                     const CompareOptions& options);

}  // namespace ptxstep
