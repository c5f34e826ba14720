#pragma once

#include <optional>
#include <string>

#include "ptx/container/module_info.hpp"
#include "ptx/exec/executor.hpp"
#include "tests/stand_in/driver/state.hpp"

namespace ptxstep::stand_in {

struct Function {
  CUmodule module = nullptr;
  std::shared_ptr<const ptx::Module> code;
  ptx::KernelInfo info;
  std::map<CUfunction_attribute, int> attributes;
  std::optional<ptx::Program> program;  ///< Lowered at its first launch.
  bool may_wait = false;                ///< It polls memory, or reads a clock.
};

struct LoadedModule {
  std::map<std::string, CUfunction> functions;
  std::map<std::string, CUdeviceptr> variables;
};

using Functions = Handles<CUfunction, Function>;
using Modules = Handles<CUmodule, LoadedModule>;

/// Refuses what is not valid PTX, and holds none.
ptx::Module parse_image(const void* image);

}  // namespace ptxstep::stand_in
