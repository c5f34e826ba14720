#include "capture/supervisor/code_store.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "capture/frameworks/cudnn.hpp"
#include "capture/protocol/cubin_targets.hpp"
#include "capture/protocol/transfer_kernels.hpp"
#include "capture/supervisor/argument_names.hpp"
#include "harness/compile/compiler.hpp"
#include "harness/launch/code_gaps.hpp"
#include "harness/launch/module_facts.hpp"
#include "ptx/syntax/parser.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {
namespace {

/// Parameters hold many host addresses that no kernel dereferences, so the PTX decides if there is
/// any. Without PTX, an address counts only if it is a whole parameter.
bool follows_host_pointer(const Launch& launch, std::uint32_t offset) {
  if (const ptx::KernelUse* use =
          launch.code->has_ptx() ? ModuleFacts::of(launch.code)->use_of(launch.kernel) : nullptr) {
    return std::ranges::any_of(use->parameters, [&](const ptx::ParameterUse& each) {
      return each.offset == offset && each.is_pointer;
    });
  }
  return std::ranges::any_of(launch.parameters, [&](const Parameter& each) {
    return each.offset == offset && each.size == sizeof(DeviceAddress);
  });
}

}  // namespace

void CodeStore::add_image(const Message& message) {
  const std::string part = message.header.at("part");
  const Blob bytes = Blob::from_bytes(message.payload);
  if (part == "loaded cubin") {
    loaded_cubins_.push_back(bytes);
    return;
  }
  Image& image = images_[message.header.at("image")];
  image.name = message.header.at("name");
  if (part == "input") {
    image.inputs.push_back(bytes);
  } else {
    (part == "whole" ? image.bytes : image.compiled) = bytes;
  }
}

Json CodeStore::add_module(const Json& message) {
  Module& module = modules_[message.at("module")];
  module.image = &images_.at(message.at("image"));
  module.architecture = message.at("gpu").get<DeviceInfo>().architecture;
  ptx::ModuleInfo info;
  try {
    info = ptx::describe_image(module.image->bytes.read_all(), module.architecture);
  } catch (const InputError& error) {
    module.problem = fmt::format("{} cannot be read: {}", module.image->name, error.what());
  }
  std::vector<Allocation> variables;
  std::set<std::string> listed;
  bool has_only_constants = true;
  for (const ptx::VariableInfo& variable : program_variables(info)) {
    has_only_constants &= (variable.is_constant || is_generated_cudnn_constant(info, variable)) &&
                          variable.relocations.empty() && variable.size <= page_size;
    if (has_only_constants) {
      Bytes& value = module.constants[variable.name] = variable.initial;
      value.resize(variable.size);
    }
    if (listed.insert(variable.name).second) {
      variables.push_back(
          {.kind = variable.is_constant ? MemoryKind::ConstantVariable : MemoryKind::DeviceVariable,
           .source = MemorySource::Variable,
           .symbol = variable.name});
    }
  }
  module.uses_heap = std::ranges::count(info.external_functions, "malloc") != 0;
  const bool uses_graph_calls = std::ranges::any_of(
      info.external_functions, [](const std::string& name) { return contains(name, "Graph"); });
  return {{"variables", variables},
          {"has_only_constants", has_only_constants},
          {"uses_graph_calls", uses_graph_calls}};
}

void CodeStore::add_variables(const Json& message) {
  message.at("variables").get_to(modules_.at(message.at("module")).variables);
}

void CodeStore::add_function(const Json& message) {
  Function& function = functions_[message.at("function")];
  function.module = &modules_.at(message.at("module"));
  for (const Json& parameter : message.at("parameters")) {
    function.parameters.push_back({.offset = parameter.at(0), .size = parameter.at(1)});
  }
}

void CodeStore::use_compiled_cubin(const Image& image, const std::string& kernel,
                                   Code& code) const {
  std::vector<Blob> candidates;
  for (const Blob& cubin : image.compiled.size() == 0 ? loaded_cubins_ : std::vector<Blob>()) {
    if (std::ranges::count(candidates, cubin) == 0 &&
        contains(text_of(cubin.read_all()), ".text." + kernel + '\0')) {
      candidates.push_back(cubin);
    }
  }
  // If two modules define a kernel of this name, the right cubin cannot be identified.
  if (image.compiled.size() != 0 || candidates.size() == 1) {
    code.binary = candidates.empty() ? image.compiled : candidates.front();
    code.compiler = code.source ? code.compiler : "the driver's PTX compiler";
  }
}

std::shared_ptr<const Code> CodeStore::code_of(Image& image, const std::string& kernel,
                                               int architecture) {
  if (const auto known = image.codes.find({architecture, kernel}); known != image.codes.end()) {
    return known->second;
  }
  // Kernels share one Code where they can, so that a snapshot describes their module once.
  // A linked image's PTX is put together for each kernel.
  for (const auto& [key, code] : image.codes) {
    if (key.first == architecture && image.inputs.empty() &&
        (!code->has_ptx() || contains(code->ptx_text(), ".entry " + kernel))) {
      return image.codes[{architecture, kernel}] = code;
    }
  }
  const Bytes bytes = image.bytes.read_all();
  std::vector<Bytes> inputs;
  std::ranges::transform(image.inputs, std::back_inserter(inputs), &Blob::read_all);
  Code code =
      code_from_image(image.name, bytes, architecture, kernel, {inputs.begin(), inputs.end()});
  compilations_.complete(code, bytes);
  sources_.add_listings(code);
  if (const auto targets = cubin_targets_beside_ptx(bytes);
      targets && needs_compiling(*targets, architecture)) {
    use_compiled_cubin(image, kernel, code);
  }
  const auto same =
      std::ranges::find_if(image.codes, [&](const auto& each) { return *each.second == code; });
  return image.codes[{architecture, kernel}] = same != image.codes.end()
                                                   ? same->second
                                                   : std::make_shared<const Code>(std::move(code));
}

bool CodeStore::may_use_textures(const LaunchDescription& description, const Launch& launch) {
  const bool has_any = !description.textures.empty() || !description.missing_textures.empty();
  if (!has_any || !launch.code->has_ptx()) {
    return description.parameter_is_texture;
  }
  const auto [known, is_new] = has_texture_instructions_.try_emplace(launch.code);
  if (is_new) {
    known->second = ptx::may_have_instruction(launch.code->ptx_text(), ptx::Category::Texture);
  }
  return known->second;
}

std::shared_ptr<const Operator> CodeStore::complete(Operator step) {
  sources_.complete(step.site);
  return std::make_shared<const Operator>(std::move(step));
}

Launch CodeStore::launch_of(const LaunchDescription& description) {
  if (!description.has_code) {
    throw UnsupportedError("the program loaded its code in a way that ptxstep does not intercept");
  }
  Launch launch{.kernel = description.kernel,
                .shape = description.shape,
                .stack_bytes = description.stack_bytes,
                .order = description.order,
                .parameter_bytes = description.parameter_bytes,
                .gaps = description.gaps};
  const auto set_operator = [&] {
    if (std::optional<Operator> step = description.op) {
      step->site.name = step->site.name.empty() ? display_name(launch.kernel) : step->site.name;
      name_arguments_from_source(launch, *step);
      launch.op = complete(std::move(*step));
    }
  };
  if (description.function == 0) {
    if (!transfer_code_) {
      transfer_code_ = std::make_shared<const Code>(Code{
          .name = "a graph's copies", .ptx = Blob::from_bytes(bytes_of(transfer_kernels_ptx()))});
    }
    launch.code = transfer_code_;
    launch.parameters = TransferParameters::layout();
    set_operator();
    return launch;
  }
  const Function& function = functions_.at(description.function);
  const Module& module = *function.module;
  try {
    if (!module.problem.empty()) {
      throw UnsupportedError(module.problem);
    }
    launch.code = code_of(*module.image, launch.kernel, module.architecture);
    std::ranges::copy(gaps_in_code(launch.code, launch.kernel), std::back_inserter(launch.gaps));
  } catch (const InputError& error) {
    throw UnsupportedError(error.what());
  }
  launch.parameters = function.parameters;
  set_operator();
  if (may_use_textures(description, launch)) {
    launch.textures = description.textures;
    if (!description.missing_textures.empty()) {
      launch.gaps.push_back(description.missing_textures);
    }
  }
  if (module.uses_heap) {
    launch.heap_bytes = description.heap_bytes;
    launch.gaps.emplace_back("the heap of the device's malloc, which its module calls");
  }
  for (const std::uint32_t offset : description.host_pointers) {
    if (follows_host_pointer(launch, offset)) {
      launch.gaps.push_back(fmt::format("the host's pageable memory at {:#x}",
                                        load<std::uint64_t>(launch.parameter_bytes, offset)));
    }
  }
  return launch;
}

std::map<DeviceAddress, ByteSpan> CodeStore::initial_variables_of(
    const LaunchDescription& description) const {
  std::map<DeviceAddress, ByteSpan> values;
  if (description.has_initial_variables) {
    const Module& module = *functions_.at(description.function).module;
    for (const Allocation& variable : module.variables) {
      values[variable.address] = module.constants.at(variable.symbol);
    }
  }
  return values;
}

const std::vector<Allocation>& CodeStore::variables_of(const LaunchDescription& description) const {
  static const std::vector<Allocation> none;
  return description.function == 0 ? none : functions_.at(description.function).module->variables;
}

}  // namespace ptxstep
