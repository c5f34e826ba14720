#pragma once

// What is known of PyTorch's operators by name. Eager code calls aten::linear where compiled code
// calls aten::addmm, so operators are lined up by kind.

#include <string>
#include <string_view>

#include "snapshot/model/operator.hpp"

namespace ptxstep {

/// The same for two operators that compute the same function of their operands.
std::string operator_kind(std::string_view name);

struct OperandKey {
  std::string name;
  bool is_transposed = false;
};

/// Returns what all the operators of a kind call this argument.
OperandKey operand_key(std::string_view operator_name, std::string_view argument);

/// Whether the operator is documented to add floats with atomics on a GPU.
bool adds_with_atomics(std::string_view name);

/// Whether it is one of `torch.distributed`.
bool is_collective(const OperatorSite& site);

}  // namespace ptxstep
