#include "tests/stand_in/driver/modules.hpp"

#include "ptx/container/image.hpp"
#include "ptx/syntax/parser.hpp"
#include "tests/stand_in/driver/address_map.hpp"
#include "tests/stand_in/driver/device.hpp"
#include "tests/stand_in/driver/entry.hpp"
#include "tests/stand_in/driver/streams.hpp"

namespace ptxstep::stand_in {
namespace {

void place_variables(LoadedModule& module, const std::vector<ptx::VariableInfo>& variables) {
  for (const ptx::VariableInfo& variable : variables) {
    const auto pages = Pages::zeros(std::max<std::uint64_t>(variable.size, 1));
    std::ranges::copy(variable.initial, pages->data());
    module.variables[variable.name] = the<AddressMap>()
                                          .add_on_device({.kind = Mapping::Kind::Variable,
                                                          .size = variable.size,
                                                          .contents = pages,
                                                          .symbol = variable.name,
                                                          .module = &module})
                                          .address;
  }
  // The executor puts in functions' addresses itself, at each launch.
  for (const ptx::VariableInfo& variable : variables) {
    const Pages& pages = *the<AddressMap>().reach(module.variables[variable.name])->contents;
    for (const ptx::Relocation& word : variable.relocations) {
      if (!word.is_function) {
        store<std::uint64_t>({pages.data(), pages.size()}, word.offset,
                             module.variables.at(word.symbol) + word.addend);
      }
    }
  }
}

CUmodule load_module(const void* image) {
  working_context();
  const auto code = std::make_shared<const ptx::Module>(parse_image(image));
  const ptx::ModuleInfo info = ptx::describe(*code, device_architecture);
  const auto module = std::make_shared<LoadedModule>();
  CUmodule handle = the<Modules>().add(module);
  place_variables(*module, info.variables);
  for (const ptx::KernelInfo& kernel : info.kernels) {
    const auto max_threads = static_cast<int>(kernel.max_threads.value_or(max_threads_in_block));
    module->functions[kernel.name] = the<Functions>().add(std::make_shared<Function>(
        Function{handle,
                 code,
                 kernel,
                 {{CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, max_threads},
                  {CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, usual_shared_limit},
                  {CU_FUNC_ATTRIBUTE_PTX_VERSION, code->architecture()},
                  {CU_FUNC_ATTRIBUTE_BINARY_VERSION, device_architecture}}}));
  }
  return handle;
}

}  // namespace

ptx::Module parse_image(const void* image) {
  const ByteSpan bytes = ptx::image_at(image);
  require(!bytes.empty(), CUDA_ERROR_INVALID_IMAGE);
  try {
    const std::vector<std::string> texts = ptx::ptx_in(bytes, device_architecture);
    require(texts.size() == 1, CUDA_ERROR_NO_BINARY_FOR_GPU);
    return ptx::parse_module(texts.front(), "PTX");
  } catch (const InputError&) {
    throw Refusal{CUDA_ERROR_INVALID_PTX};
  }
}

DRIVER_FUNCTION(cuModuleLoadData, 2) { *call.module = load_module(call.image); }
DRIVER_FUNCTION(cuModuleLoadDataEx, 5) { *call.module = load_module(call.image); }

DRIVER_FUNCTION(cuModuleUnload, 1) {
  const auto context = working_context();
  wait_for(*context, all_work_in(*context));
  const auto module = the<Modules>().at(call.hmod);
  for (const auto& [name, function] : module->functions) {
    the<Functions>().remove(function);
  }
  for (const auto& [name, address] : module->variables) {
    the<AddressMap>().remove(address);
  }
  the<Modules>().remove(call.hmod);
}

DRIVER_FUNCTION(cuModuleGetFunction, 3) {
  working_context();
  const auto module = the<Modules>().at(call.hmod);
  require(module->functions.contains(call.name), CUDA_ERROR_NOT_FOUND);
  *call.hfunc = module->functions[call.name];
}

DRIVER_FUNCTION(cuModuleGetGlobal, 4) {
  working_context();
  const auto module = the<Modules>().at(call.hmod);
  require(module->variables.contains(call.name), CUDA_ERROR_NOT_FOUND);
  const Mapping& variable = *the<AddressMap>().reach(module->variables[call.name]);
  set_if_asked(call.dptr, variable.address);
  set_if_asked(call.bytes, variable.size);
}

DRIVER_FUNCTION(cuFuncGetName, 2) {
  *call.name = the<Functions>().at(call.hfunc)->info.name.c_str();
}

DRIVER_FUNCTION(cuFuncGetModule, 2) { *call.hmod = the<Functions>().at(call.hfunc)->module; }

// Modules are loaded whole, so a function always is.
DRIVER_FUNCTION(cuFuncLoad, 1) { the<Functions>().at(call.function); }

DRIVER_FUNCTION(cuFuncGetParamInfo, 4) {
  const auto function = the<Functions>().at(call.func);
  require(call.paramIndex < function->info.parameters.size());
  set_if_asked(call.paramOffset, function->info.parameters[call.paramIndex].offset);
  set_if_asked(call.paramSize, function->info.parameters[call.paramIndex].size);
}

DRIVER_FUNCTION(cuFuncGetAttribute, 3) {
  *call.pi = the<Functions>().at(call.hfunc)->attributes[call.attrib];
}

DRIVER_FUNCTION(cuFuncSetAttribute, 3) {
  require(call.attrib >= CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES &&
          call.value <= highest_shared_limit);
  the<Functions>().at(call.hfunc)->attributes[call.attrib] = call.value;
}

}  // namespace ptxstep::stand_in
