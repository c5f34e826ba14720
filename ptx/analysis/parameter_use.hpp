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
  std::optional<ElementType> type;  ///< From its load or its uses.
  bool is_pointer = false;
  std::optional<ElementType> pointee;  ///< From the loads, stores and atomics through it.
  bool pointee_is_guess = false;       ///< Only the width is known, or the uses conflict.
  bool is_only_written = false;        ///< Nothing is read through it, for certain.
};

struct KernelUse {
  std::vector<ParameterUse> parameters;          ///< By offset. A struct gives one for each field.
  std::map<std::string, ElementType> variables;  ///< The module variables that it accesses.
  /// It reads through addresses that come from neither, such as pointers stored in memory.
  bool follows_other_pointers = false;
};

/// Infers types from what a kernel and the functions it calls do with its parameters. The kernel
/// need not be one that the CPU can run. For `architecture`, see parameter_offsets.
KernelUse analyze_use(const Module& module, std::string_view kernel, int architecture = 0);

}  // namespace ptxstep::ptx
