#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/element_type.hpp"
#include "ptx/syntax/module.hpp"

namespace ptxstep::ptx {

/// One scalar that a kernel loads from its parameters.
struct ParameterUse {
  std::uint32_t offset = 0;  ///< In the kernel's parameter bytes.
  std::uint32_t size = 0;
  std::optional<ElementType> type;  ///< Inferred from its load or its uses.
  bool is_pointer = false;
  std::optional<ElementType> pointee;  ///< Inferred from the accesses through the pointer.
  bool pointee_is_guess = false;       ///< Only the width is known, or the uses conflict.
  bool is_only_written = false;        ///< The kernel certainly never reads through it.
};

struct KernelUse {
  std::vector<ParameterUse> parameters;  ///< In order of offset, with one for each struct field.
  std::map<std::string, ElementType> variables;  ///< The module variables that the kernel uses.
  /// The kernel reads through addresses that come from neither a parameter nor a variable, such as
  /// pointers stored in memory.
  bool follows_other_pointers = false;
};

/// Infers types from what a kernel and the functions it calls do with its parameters. The kernel
/// need not be one that the CPU can run. For `architecture`, see parameter_offsets.
KernelUse analyze_use(const Module& module, std::string_view kernel, int architecture = 0);

}  // namespace ptxstep::ptx
