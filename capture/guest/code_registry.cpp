#include "capture/guest/code_registry.hpp"

#include <algorithm>

#include "capture/protocol/cubin_targets.hpp"
#include "capture/protocol/messages.hpp"
#include "ptx/container/cubin.hpp"

namespace ptxstep {
namespace {

constexpr std::uint64_t max_loaded_cubin_bytes = 256 * mib;

std::vector<ParameterPlace> parameter_layout(CUfunction function) {
  std::vector<ParameterPlace> parameters;
  std::size_t offset = 0;
  std::size_t size = 0;
  while (true) {
    const CUresult result =
        driver().cuFuncGetParamInfo.attempt(function, parameters.size(), &offset, &size);
    if (result == CUDA_ERROR_INVALID_VALUE) {
      return parameters;
    }
    if (result != CUDA_SUCCESS) {
      throw DriverError("cuFuncGetParamInfo", result);
    }
    parameters.push_back(
        {.offset = static_cast<std::uint32_t>(offset), .size = static_cast<std::uint32_t>(size)});
  }
}

std::optional<Dim3> required_cluster_of(CUfunction function) {
  const auto attribute = [&](CUfunction_attribute which) {
    int value = 0;
    driver().cuFuncGetAttribute.attempt(&value, which, function);
    return static_cast<std::uint32_t>(value);
  };
  const Dim3 cluster{attribute(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH),
                     attribute(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT),
                     attribute(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)};
  return cluster.volume() == 0 ? std::nullopt : std::optional(cluster);
}

std::string name_of_kernel(CUfunction handle) {
  const char* name = nullptr;
  if (driver().cuFuncGetName.attempt(&name, handle) != CUDA_SUCCESS) {
    driver().cuKernelGetName(&name, reinterpret_cast<CUkernel>(handle));
  }
  return name;
}

}  // namespace

std::vector<Parameter> LoadedFunction::parameters() const {
  std::vector<Parameter> listed;
  listed.reserve(layout.size());
  for (const auto& [offset, size] : layout) {
    listed.push_back({.offset = offset, .size = size});
  }
  return listed;
}

void CodeRegistry::add(const void* handle, std::shared_ptr<Image> image) {
  image->id = next_id_++;
  std::optional<std::set<int>> targets;
  try {
    targets = cubin_targets_beside_ptx(image->bytes);
  } catch (const InputError&) {
    // The supervisor reports the bad image if one of its kernels is ever needed.
    targets.reset();
  }
  const std::lock_guard lock(mutex_);
  if (targets) {
    cubin_targets_.insert(std::move(*targets));
  }
  if (const auto linked =
          linked_from_.empty() ? linked_from_.end() : linked_from_.find(digest_of(image->bytes));
      linked != linked_from_.end()) {
    image->copies_of_inputs = linked->second;
    image->inputs.assign(linked->second->begin(), linked->second->end());
  }
  images_.insert_or_assign(handle, std::move(image));
}

void CodeRegistry::add_image(const void* handle, const void* image, Bytes compiled) {
  auto entry = std::make_shared<Image>();
  entry->bytes = ptx::image_at(image);
  entry->compiled = std::move(compiled);
  if (entry->bytes.empty()) {
    return;
  }
  const auto file = file_mapped_at(entry->bytes.data());
  entry->name = file ? file->filename().string() : "code loaded at run time";
  // The runtime may find its own variables by calls that CUPTI does not report.
  *entry->are_constants_hidden = entry->bytes.data() == image;
  // The runtime's fatbins stay mapped while they are loaded, and are too large to copy needlessly.
  if (file && entry->bytes.data() != image) {
    entry->inputs = ptx::unlinked_images_at(image);
  } else {
    entry->copy = to_bytes(entry->bytes);
    entry->bytes = entry->copy;
  }
  add(handle, std::move(entry));
}

void CodeRegistry::add_file(const void* handle, const char* path, Bytes compiled) {
  auto entry = std::make_shared<Image>();
  entry->name = fs::path(path).filename();
  entry->copy = to_bytes(bytes_of(read_file(path)));
  entry->bytes = entry->copy;
  entry->compiled = std::move(compiled);
  add(handle, std::move(entry));
}

void CodeRegistry::add_child(const void* child, const void* parent) {
  const std::lock_guard lock(mutex_);
  parents_[child] = parent;
  // The driver may be reusing the handle of a module that was destroyed with its context.
  images_.erase(child);
}

void CodeRegistry::add_function_of(CUfunction launched) {
  auto* const kernel = reinterpret_cast<CUkernel>(launched);
  CUmodule module = nullptr;
  CUlibrary library = nullptr;
  CUfunction function = nullptr;
  const RelaxedCapture relaxed;
  if (driver().cuFuncGetModule.attempt(&module, launched) != CUDA_SUCCESS &&
      driver().cuKernelGetLibrary.attempt(&library, kernel) == CUDA_SUCCESS &&
      driver().cuKernelGetFunction.attempt(&function, kernel) == CUDA_SUCCESS) {
    add_child(function, library);
  }
}

void CodeRegistry::remove(const void* handle) {
  forget_functions();
  const std::lock_guard lock(mutex_);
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
  const std::lock_guard lock(mutex_);
  const bool may_be_compiled = std::ranges::any_of(
      cubin_targets_,
      [&](const std::set<int>& targets) { return needs_compiling(targets, architecture); });
  if (may_be_compiled && loaded_cubin_bytes_ + cubin.size() <= max_loaded_cubin_bytes) {
    unsent_cubins_.push_back(to_bytes(cubin));
    loaded_cubin_bytes_ += cubin.size();
  }
}

void CodeRegistry::add_link_input(CUlinkState link, ByteSpan input) {
  const std::lock_guard lock(mutex_);
  link_inputs_[link].push_back(to_bytes(input));
}

void CodeRegistry::complete_link(CUlinkState link, ByteSpan cubin) {
  const std::lock_guard lock(mutex_);
  linked_from_[digest_of(cubin)] = std::make_shared<const std::vector<Bytes>>(link_inputs_[link]);
}

void CodeRegistry::remove_link(CUlinkState link) {
  const std::lock_guard lock(mutex_);
  link_inputs_.erase(link);
}

void CodeRegistry::clear_familiar() {
  for (auto& slot : familiar_) {
    slot.store(nullptr, std::memory_order_relaxed);
  }
}

void CodeRegistry::clear_functions() {
  kernels_.clear();
  functions_.clear();
  clear_familiar();
}

void CodeRegistry::forget_functions() {
  // The driver may give the same handles to other kernels and modules.
  const std::lock_guard lock(mutex_);
  clear_functions();
  modules_.clear();
}

void CodeRegistry::note_cluster_attribute() {
  has_cluster_attributes_ = true;
  const std::lock_guard lock(mutex_);
  clear_functions();
}

void CodeRegistry::note_variable_lookup(const void* handle) {
  const std::lock_guard lock(mutex_);
  const auto reveal = [&](const Image& image) {
    if (image.are_constants_hidden->exchange(false)) {
      clear_familiar();
    }
  };
  if (const void* found = image_handle_of(handle)) {
    reveal(*images_.at(found));
    return;
  }
  for (const auto& [loaded, image] : images_) {
    reveal(*image);
  }
}

const void* CodeRegistry::image_handle_of(const void* handle) const {
  // The longest chain is from a function to its kernel or module, and from there to a library.
  for (int step = 0; step < 2 && !images_.contains(handle) && parents_.contains(handle); ++step) {
    handle = parents_.at(handle);
  }
  return images_.contains(handle) ? handle : nullptr;
}

std::shared_ptr<CodeRegistry::Image> CodeRegistry::find_image(
    std::initializer_list<const void*> routes) {
  const std::lock_guard lock(mutex_);
  for (const void* route : routes) {
    if (const void* found = image_handle_of(route)) {
      return images_.at(found);
    }
  }
  return nullptr;
}

KernelIdentity CodeRegistry::identify(const std::string& name) {
  std::unique_lock lock(mutex_);
  if (!names_.contains(name)) {
    lock.unlock();
    const bool matches = link_.call({{"op", "kernel"}, {"name", name}}).header.at("matches");
    lock.lock();
    names_.emplace(name, matches);
  }
  const auto& [kept_name, matches] = *names_.find(name);
  return {&kept_name, matches};
}

KernelIdentity CodeRegistry::identify(CUfunction handle) {
  std::unique_lock lock(mutex_);
  if (const auto found = kernels_.find(handle); found != kernels_.end()) {
    return found->second.identity;
  }
  lock.unlock();
  const KernelIdentity identity = identify(name_of_kernel(handle));
  lock.lock();
  kernels_.try_emplace(handle, KnownKernel{identity});
  return identity;
}

void CodeRegistry::send_image(const Image& image) {
  const auto send = [&](const char* part, ByteSpan bytes) {
    link_.tell({{"op", "image"}, {"image", image.id}, {"name", image.name}, {"part", part}}, bytes);
  };
  send("whole", image.bytes);
  send("compiled", image.compiled);
  for (const ByteSpan input : image.inputs) {
    send("input", input);
  }
}

CodeRegistry::LoadedModule CodeRegistry::describe_module(CUmodule module, Image& image,
                                                         const GpuContext& context) {
  if (const std::lock_guard lock(mutex_); modules_.contains(module)) {
    return modules_.at(module);
  }
  std::call_once(image.is_sent, [&] { send_image(image); });
  LoadedModule loaded{.id = next_id_++};
  const Json reply = link_
                         .call({{"op", "module"},
                                {"module", loaded.id},
                                {"image", image.id},
                                {"device", context.device},
                                {"gpu", context.info}})
                         .header;
  std::vector<Allocation> variables = reply.at("variables");
  for (Allocation& variable : variables) {
    CUdeviceptr address = 0;
    std::size_t size = 0;
    const CUresult result =
        driver().cuModuleGetGlobal.attempt(&address, &size, module, variable.symbol.c_str());
    variable.address = {address};
    variable.size = result == CUDA_SUCCESS ? size : 0;
  }
  std::erase_if(variables, [](const Allocation& variable) { return variable.size == 0; });
  link_.tell({{"op", "variables"}, {"module", loaded.id}, {"variables", variables}});
  loaded.variable_spans = spans_of(variables);
  loaded.has_only_constants = !variables.empty() && reply.at("has_only_constants").get<bool>();
  loaded.uses_graph_calls = reply.at("uses_graph_calls");
  const std::lock_guard lock(mutex_);
  return modules_.try_emplace(module, std::move(loaded)).first->second;
}

LoadedFunction CodeRegistry::describe_function(CUfunction handle, const GpuContext& context) {
  const RelaxedCapture relaxed;
  const ContextScope scope(context.handle);
  CUfunction function = handle;
  CUlibrary library = nullptr;
  CUmodule module = nullptr;
  if (driver().cuFuncGetModule.attempt(&module, handle) != CUDA_SUCCESS) {
    driver().cuKernelGetLibrary.attempt(&library, reinterpret_cast<CUkernel>(handle));
    driver().cuKernelGetFunction(&function, reinterpret_cast<CUkernel>(handle));
    driver().cuFuncGetModule(&module, function);
  }
  LoadedFunction described{
      .handle = handle,
      .context = &context,
      .name = identify(handle).name,
      .layout = parameter_layout(function),
      .cluster = has_cluster_attributes_ ? required_cluster_of(function) : std::nullopt};
  const std::shared_ptr<Image> image = find_image({library, module, handle});
  if (!image) {
    return described;
  }
  LoadedModule loaded = describe_module(module, *image, context);
  described.id = next_id_++;
  described.variable_spans = std::move(loaded.variable_spans);
  described.are_constants_hidden =
      loaded.has_only_constants ? image->are_constants_hidden : nullptr;
  described.uses_graph_calls = loaded.uses_graph_calls;

  std::unique_lock lock(mutex_);
  const std::vector<Bytes> cubins = std::exchange(unsent_cubins_, {});
  lock.unlock();
  for (const Bytes& cubin : cubins) {
    link_.tell({{"op", "image"}, {"part", "loaded cubin"}}, cubin);
  }
  Json layout = Json::array();
  for (const ParameterPlace& parameter : described.layout) {
    layout.push_back({parameter.offset, parameter.size});
  }
  link_.tell({{"op", "function"},
              {"function", described.id},
              {"module", loaded.id},
              {"parameters", layout}});
  return described;
}

const LoadedFunction* CodeRegistry::resolve(CUfunction handle, const GpuContext& context) {
  std::unique_lock lock(mutex_);
  if (!functions_.contains({handle, &context})) {
    // Loading the kernel may wait for the GPU.
    lock.unlock();
    LoadedFunction described = describe_function(handle, context);
    lock.lock();
    functions_[{handle, &context}] = &all_functions_.emplace_back(std::move(described));
  }
  const LoadedFunction* function = functions_.at({handle, &context});
  if (const auto kernel = kernels_.find(handle); kernel != kernels_.end()) {
    kernel->second.context = &context;
    kernel->second.function = function;
  }
  return function;
}

LaunchedKernel CodeRegistry::launch(CUfunction handle, const GpuContext& context) {
  constexpr std::uint32_t launches_while_new = 8;
  std::unique_lock lock(mutex_);
  const auto found = kernels_.find(handle);
  if (found == kernels_.end()) {
    lock.unlock();
    return {.identity = identify(handle), .is_new = true};
  }
  KnownKernel& kernel = found->second;
  const bool is_new = kernel.launches < launches_while_new;
  kernel.launches += is_new ? 1 : 0;
  const LoadedFunction* function = kernel.context == &context ? kernel.function : nullptr;
  if (!is_new && kernel.identity.matches && function != nullptr && function->id != 0 &&
      !function->needs_backup()) {
    familiar_[cache_slot_of(handle, familiar_.size())].store(function, std::memory_order_release);
  }
  return {kernel.identity, function, is_new};
}

}  // namespace ptxstep
