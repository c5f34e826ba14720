#include "capture/inject/code_registry.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "harness/compile/compiler.hpp"
#include "harness/launch/module_facts.hpp"
#include "harness/model/kernel_name.hpp"
#include "ptx/container/cubin.hpp"
#include "ptx/container/fatbin.hpp"
#include "ptx/container/image.hpp"

namespace ptxstep {
namespace {

constexpr std::uint64_t most_loaded_cubin_bytes = 256 * mib;

/// The architectures of the image's cubins, or nothing if it has no PTX to fall back on.
std::optional<std::set<int>> cubin_targets_beside_ptx(ByteSpan image) {
  const ptx::ImageKind kind = ptx::image_kind(image);
  bool has_ptx = kind == ptx::ImageKind::Ptx;
  std::set<int> targets;
  if (kind == ptx::ImageKind::Fatbin) {
    for (const ptx::FatbinEntry& entry : ptx::fatbin_entries(image)) {
      has_ptx = has_ptx || entry.kind == ptx::ImageKind::Ptx;
      if (entry.kind == ptx::ImageKind::Cubin) {
        targets.insert(entry.architecture);
      }
    }
  }
  return has_ptx ? std::optional(targets) : std::nullopt;
}

bool needs_compiling(const std::set<int>& cubin_targets, int architecture) {
  return std::ranges::none_of(cubin_targets, [&](int target) {
    return target / 10 == architecture / 10 && target <= architecture;
  });
}

std::vector<Parameter> parameter_layout(CUfunction function, const ptx::ModuleInfo& info,
                                        const std::string& kernel) {
  std::vector<Parameter> parameters;
  std::size_t offset = 0;
  std::size_t size = 0;
  while (driver().cuFuncGetParamInfo.attempt(function, parameters.size(), &offset, &size) ==
         CUDA_SUCCESS) {
    parameters.push_back(
        {.offset = static_cast<std::uint32_t>(offset), .size = static_cast<std::uint32_t>(size)});
  }
  // Drivers before CUDA 12.4 cannot be asked.
  const auto described = std::ranges::find(info.kernels, kernel, &ptx::KernelInfo::name);
  if (parameters.empty() && described != info.kernels.end()) {
    for (const ptx::ParameterInfo& parameter : described->parameters) {
      parameters.push_back({.offset = parameter.offset, .size = parameter.size});
    }
  }
  return parameters;
}

std::vector<Allocation> locate_module_variables(CUmodule module, const ptx::ModuleInfo& info) {
  std::vector<Allocation> variables;
  for (const ptx::VariableInfo& variable : program_variables(info)) {
    CUdeviceptr address = 0;
    std::size_t size = 0;
    if (driver().cuModuleGetGlobal.attempt(&address, &size, module, variable.name.c_str()) ==
            CUDA_SUCCESS &&
        std::ranges::count(variables, variable.name, &Allocation::symbol) == 0) {
      variables.push_back(
          {.address = {address},
           .size = size,
           .kind = variable.is_constant ? MemoryKind::ConstantVariable : MemoryKind::DeviceVariable,
           .symbol = variable.name});
    }
  }
  return variables;
}

std::vector<Allocation> spans_of(std::vector<Allocation> variables) {
  // Memory is mapped in units at least this large, so a shorter gap can be read.
  constexpr std::uint64_t widest_gap = 4 * kib;
  std::ranges::sort(variables, {}, &Allocation::address);
  std::vector<Allocation> spans;
  for (const Allocation& variable : variables) {
    if (spans.empty() || variable.address >= spans.back().end() + widest_gap) {
      spans.push_back({.address = variable.address, .kind = MemoryKind::DeviceVariable});
    }
    spans.back().size = std::max(spans.back().size, variable.end() - spans.back().address);
  }
  return spans;
}

}  // namespace

void CodeRegistry::add(const void* handle, Image image) {
  if (auto targets = cubin_targets_beside_ptx(image.bytes)) {
    cubin_targets_.insert(std::move(*targets));
  }
  images_.insert_or_assign(handle, std::move(image));
}

void CodeRegistry::add_image(const void* handle, const void* image, Bytes compiled) {
  Image entry{.name = "code loaded at run time",
              .bytes = ptx::image_at(image),
              .compiled = std::move(compiled)};
  if (entry.bytes.empty()) {
    return;
  }
  // The runtime's fatbins stay mapped while they are loaded, and are too large to copy for nothing.
  const auto file = file_mapped_at(entry.bytes.data());
  if (file && entry.bytes.data() != image) {
    entry.name = file->filename();
  } else {
    entry.name = file ? file->filename().string() : entry.name;
    entry.copy = to_bytes(entry.bytes);
    entry.bytes = entry.copy;
  }
  add(handle, std::move(entry));
}

void CodeRegistry::add_file(const void* handle, const char* path, Bytes compiled) {
  Image entry{.name = fs::path(path).filename(),
              .copy = to_bytes(bytes_of(read_file(path))),
              .compiled = std::move(compiled)};
  entry.bytes = entry.copy;
  add(handle, std::move(entry));
}

void CodeRegistry::add_function_of(CUfunction launched) {
  auto* const kernel = reinterpret_cast<CUkernel>(launched);
  CUmodule module = nullptr;
  CUlibrary library = nullptr;
  CUfunction function = nullptr;
  if (driver().cuFuncGetModule.attempt(&module, launched) != CUDA_SUCCESS &&
      driver().cuKernelGetLibrary.attempt(&library, kernel) == CUDA_SUCCESS &&
      driver().cuKernelGetFunction.attempt(&function, kernel) == CUDA_SUCCESS) {
    add_child(function, library);
  }
}

void CodeRegistry::remove(const void* handle) {
  std::vector<const void*> descendants;
  for (const auto& [child, parent] : parents_) {
    if (image_handle_of(child) == handle) {
      descendants.push_back(child);
    }
  }
  for (const void* child : descendants) {
    parents_.erase(child);
  }
  images_.erase(handle);
}

void CodeRegistry::add_loaded_cubin(ByteSpan cubin) {
  const int architecture = ptx::cubin_architecture(cubin);
  const bool may_be_compiled = std::ranges::any_of(
      cubin_targets_,
      [&](const std::set<int>& targets) { return needs_compiling(targets, architecture); });
  if (may_be_compiled && loaded_cubin_bytes_ + cubin.size() <= most_loaded_cubin_bytes) {
    loaded_cubins_.push_back(to_bytes(cubin));
    loaded_cubin_bytes_ += cubin.size();
  }
}

const void* CodeRegistry::image_handle_of(const void* handle) const {
  // The longest way is from a function to its kernel or module, and from there to a library.
  for (int step = 0; step < 2 && !images_.contains(handle) && parents_.contains(handle); ++step) {
    handle = parents_.at(handle);
  }
  return images_.contains(handle) ? handle : nullptr;
}

std::string CodeRegistry::name_of(CUfunction handle) {
  const char* name = nullptr;
  if (driver().cuFuncGetName.attempt(&name, handle) != CUDA_SUCCESS) {
    driver().cuKernelGetName(&name, reinterpret_cast<CUkernel>(handle));
  }
  return name;
}

std::shared_ptr<const Code> CodeRegistry::code_of(Image& image, const std::string& kernel,
                                                  int architecture) {
  // Kernels share one Code where they can, so that a snapshot describes their module once.
  for (const auto& [key, code] : image.codes) {
    if (key == std::pair(architecture, kernel) ||
        (key.first == architecture &&
         (!code->has_ptx() || contains(code->ptx_text(), ".entry " + kernel)))) {
      return image.codes[{architecture, kernel}] = code;
    }
  }
  Code code = code_from_image(image.name, image.bytes, architecture, kernel);
  compilations_.complete(code, image.bytes);
  if (!code.has_ptx() && !linked_from_.empty()) {
    for (const Bytes& input : linked_from_[digest_of(image.bytes)]) {
      const Code part = code_from_image(image.name, input, architecture, kernel);
      code.ptx = contains(part.ptx_text(), ".entry " + kernel) ? part.ptx : code.ptx;
    }
  }
  const auto targets = cubin_targets_beside_ptx(image.bytes);
  if (targets && needs_compiling(*targets, architecture)) {
    std::set<Bytes> candidates;
    for (const Bytes& cubin : loaded_cubins_) {
      if (contains(text_of(cubin), ".text." + kernel + '\0')) {
        candidates.insert(cubin);
      }
    }
    // Where two modules define the kernel's name, there is no telling whose machine code is whose.
    if (!image.compiled.empty() || candidates.size() == 1) {
      code.binary = Blob::from_bytes(image.compiled.empty() ? *candidates.begin() : image.compiled);
      code.compiler = code.source ? code.compiler : "the driver's PTX compiler";
    }
  }
  return image.codes[{architecture, kernel}] = std::make_shared<const Code>(std::move(code));
}

KernelCode CodeRegistry::resolve(CUfunction handle, const std::string& name, int architecture) {
  CUfunction function = handle;
  CUlibrary library = nullptr;
  CUmodule module = nullptr;
  if (driver().cuFuncGetModule.attempt(&module, handle) != CUDA_SUCCESS) {
    driver().cuKernelGetLibrary.attempt(&library, reinterpret_cast<CUkernel>(handle));
    driver().cuKernelGetFunction(&function, reinterpret_cast<CUkernel>(handle));
    driver().cuFuncGetModule(&module, function);
  }
  const void* found = nullptr;
  for (const void* route : std::initializer_list<const void*>{library, module, handle}) {
    found = found ? found : image_handle_of(route);
  }
  if (!found) {
    throw UnsupportedError("its code did not reach the driver by any route that ptxstep follows");
  }
  Image& image = images_.at(found);
  if (!image.info) {
    image.info = ptx::describe_image(image.bytes, architecture);
  }
  const std::vector<Allocation> variables = locate_module_variables(module, *image.info);
  return {.code = code_of(image, name, architecture),
          .parameters = parameter_layout(function, *image.info, name),
          .variables = variables,
          .variable_spans = spans_of(variables),
          .uses_heap = std::ranges::count(image.info->external_functions, "malloc") != 0};
}

}  // namespace ptxstep
