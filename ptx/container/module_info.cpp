#include "ptx/container/module_info.hpp"

namespace ptxstep::ptx {
namespace {

VariableInfo describe_variable(const Module& module, const Variable& variable) {
  VariableInfo info{std::string(variable.name),
                    variable.space == Space::Constant,
                    variable.size,
                    variable.initial,
                    {},
                    !variable.is_array};
  for (const AddressInitializer& address : variable.addresses) {
    const bool starts_word = address.first_byte == 0 && (address.size == 8 || address.size == 1);
    if (starts_word && fits_within(address.offset, 8, variable.size)) {
      info.relocations.push_back({address.offset, std::string(address.symbol), address.addend,
                                  module.find_function(address.symbol) != nullptr});
    }
  }
  return info;
}

}  // namespace

KernelInfo describe_kernel(const Module& module, const Function& kernel, int architecture) {
  KernelInfo info{std::string(kernel.name), {},
                  kernel.required_block,    kernel.required_cluster,
                  kernel.max_threads,       kernel.blocks_are_clusters};
  const auto offsets = parameter_offsets(module, kernel, architecture);
  for (std::size_t i = 0; i < offsets.size(); ++i) {
    const Variable& parameter = kernel.parameters[i];
    const bool is_aggregate = parameter.is_array || parameter.vector_width > 1;
    info.parameters.push_back(
        {std::string(parameter.name), offsets[i], static_cast<std::uint32_t>(parameter.size),
         is_aggregate ? std::nullopt : element_type_of(parameter.type), is_aggregate});
  }
  return info;
}

ModuleInfo describe(const Module& module, int architecture) {
  ModuleInfo info;
  for (const Function& function : module.functions) {
    if (function.is_kernel && function.is_defined()) {
      info.kernels.push_back(describe_kernel(module, function, architecture));
    } else if (!module.find_function(function.name)->is_defined()) {
      info.external_functions.emplace_back(function.name);
    }
  }
  for (const Variable& variable : module.variables) {
    const bool in_memory = variable.space == Space::Global || variable.space == Space::Constant;
    if (in_memory && !variable.is_extern && variable.type != Type::Opaque) {
      info.variables.push_back(describe_variable(module, variable));
    }
  }
  return info;
}

}  // namespace ptxstep::ptx
