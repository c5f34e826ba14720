#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.hpp"
#include "base/element_type.hpp"
#include "base/geometry.hpp"
#include "ptx/syntax/module.hpp"

namespace ptxstep::ptx {

struct ParameterInfo {
  std::string name;  ///< Empty in a cubin.
  std::uint32_t offset = 0;
  std::uint32_t size = 0;
  std::optional<ElementType> type;  ///< Set only for a scalar that PTX declares with a type.
  bool is_aggregate = false;        ///< PTX declares it as an array.
};

struct KernelInfo {
  std::string name;
  std::vector<ParameterInfo> parameters;
  std::optional<Dim3> required_block;
  std::optional<Dim3> required_cluster;
  std::optional<std::uint64_t> max_threads;
  bool blocks_are_clusters = false;  ///< The grid that the driver is given counts clusters.
  std::uint32_t registers = 0;       ///< For each thread. Known only for a cubin, not for PTX.
};

/// An 8-byte word of an initialiser that holds an address.
struct Relocation {
  std::uint64_t offset = 0;
  std::string symbol;
  std::int64_t addend = 0;
  bool is_function = false;
};

struct VariableInfo {
  std::string name;
  bool is_constant = false;
  std::uint64_t size = 0;
  Bytes initial;  ///< May be shorter than `size`; the rest is zero.
  std::vector<Relocation> relocations;
  bool is_scalar = false;  ///< Known only for PTX, not for a cubin.
};

/// What a module defines and imports, whether it came as PTX or as a cubin.
struct ModuleInfo {
  std::vector<KernelInfo> kernels;
  std::vector<VariableInfo> variables;          ///< Those defined in global and constant memory.
  std::vector<std::string> external_functions;  ///< Such as vprintf and malloc.
};

/// For `architecture`, see parameter_offsets.
ModuleInfo describe(const Module& module, int architecture = 0);
KernelInfo describe_kernel(const Module& module, const Function& kernel, int architecture = 0);

}  // namespace ptxstep::ptx
