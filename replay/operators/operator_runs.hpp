#pragma once

#include "replay/diff/match_launches.hpp"
#include "snapshot/format/snapshot.hpp"

namespace ptxstep {

/// The consecutive launches of one operator. A launch that no framework claims is its own.
struct OperatorRun {
  std::size_t first = 0;
  std::size_t end = 0;
  std::string name;  ///< The operator's, or else the kernel's.
  OperatorSite site;
  /// `kernel` stands for the kind of operator, `shape` for its module, and `inputs` for its largest
  /// input, which is usually a weight.
  LaunchIdentity identity;
};

std::vector<OperatorRun> list_operator_runs(const Snapshot& snapshot);

/// Aligns two lists in order. Only operators of one kind are paired.
std::vector<LaunchPair> match_operator_runs(const std::vector<OperatorRun>& a,
                                            const std::vector<OperatorRun>& b);

/// One of an operator's tensors, with the buffer that holds it.
struct Operand {
  Tensor tensor;
  std::string key;             ///< The same for its counterpart in any operator of the kind.
  bool is_transposed = false;  ///< It is the transpose of what the key stands for.
  bool is_input = false;
  bool is_output = false;

  bool is_held = false;  ///< The rest is set only if some launch reaches the tensor.
  std::string buffer;
  DeviceAddress start;
  Blob before;  ///< The buffer before the first launch that reaches it.
  Blob after;   ///< The buffer after the last.
};

/// An operator with its launches and the contents of its tensors.
struct LoadedOperator {
  LoadedOperator(const Snapshot& from, const OperatorRun& which);

  const Operand* find(std::string_view key) const;
  /// The kernels' names, as reports give them.
  std::vector<std::string> kernels() const;

  const Snapshot& snapshot;
  const OperatorRun& run;
  std::vector<RecordedLaunch> launches;
  std::vector<Operand> operands;
};

}  // namespace ptxstep
