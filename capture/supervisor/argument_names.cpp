#include "capture/supervisor/argument_names.hpp"

#include "base/text.hpp"
#include "harness/compile/source_text.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {
namespace {

/// Empty unless the source has one declaration that fits the launch.
std::vector<std::string> declared_parameters(const Launch& launch) {
  std::vector<KernelDeclaration> kernels = find_kernel_declarations(launch.code->source->main.text);
  const std::string name = display_name(launch.kernel);
  const std::string scoped = "::" + name.substr(0, name.find('<'));
  std::erase_if(kernels, [&](const KernelDeclaration& kernel) {
    return !scoped.ends_with("::" + kernel.name) ||
           kernel.parameters.size() != launch.parameters.size();
  });
  return kernels.size() == 1 ? kernels.front().parameters : std::vector<std::string>();
}

}  // namespace

void name_arguments_from_source(const Launch& launch, Operator& step) {
  if (!launch.code->source || step.tensors.empty()) {
    return;
  }
  const std::vector<std::string> parameters = declared_parameters(launch);
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const auto tensor =
        std::ranges::find(step.tensors, fmt::format("arg[{}]", i), &Tensor::argument);
    // CuPy renames the arrays of an elementwise kernel, whose own names are those of elements.
    const std::string name = without(declared_name(parameters[i]), "_raw_");
    if (tensor == step.tensors.end() || name.empty() ||
        std::ranges::count(step.tensors, name, &Tensor::name) != 0) {
      continue;
    }
    tensor->name = tensor->name == tensor->argument ? name : tensor->name;
    tensor->argument = name;
    if (trim(parameters[i]).starts_with("const ")) {
      tensor->role = TensorRole::Input;
    }
  }
}

}  // namespace ptxstep
