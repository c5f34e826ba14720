#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/launch/module_facts.hpp"
#include "harness/spec/spec.hpp"

namespace ptxstep {

/// What a C++ parameter type, as the demangler prints it, says about its value.
struct CppType {
  bool is_pointer = false;
  std::optional<ElementType> element;  ///< Of the scalar, or of what the pointer points to.
};

/// Returns a type for each of the `count` parameters. All are unknown if the name is not mangled.
std::vector<CppType> parameter_cpp_types(const std::string& kernel, std::size_t count);

/// Refuses a shape that no GPU launches, or that the kernel's own directives forbid.
void check_shape(const LaunchShape& shape, const ptx::KernelInfo& kernel, std::string_view place);

/// Refuses arguments whose number, size or kind do not fit the kernel, naming the parameter.
/// Returns warnings about buffers whose element type is not the one that the kernel declares.
std::vector<std::string> check_arguments(const LaunchSpec& launch, const ptx::KernelInfo& kernel,
                                         ModuleFacts& facts, const std::vector<Buffer>& buffers);

/// Returns the launch with its shape in blocks and its parameters at the offsets that `kernel`
/// expects. Those offsets depend on the architecture for parameters aligned to more than 16 bytes.
/// Throws InputError if the parameters' sizes differ.
Launch with_layout_of(Launch launch, const ptx::KernelInfo& kernel);

/// What the kernel's PTX does with its parameters, at the launch's own offsets. Empty without PTX.
std::vector<ptx::ParameterUse> parameter_uses(const Launch& launch);

}  // namespace ptxstep
