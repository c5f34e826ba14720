#include "capture/guest/session.hpp"
#include "ptx/container/image.hpp"

namespace ptxstep {
namespace {

/// Set while this thread is inside a call that loads code, to receive what the driver compiles.
Bytes*& cubin_of_current_load() {
  thread_local Bytes* cubin = nullptr;
  return cubin;
}

template <typename Arguments, auto handle, auto source>
void on_load(const DriverCall& call) {
  if (!call.is_entering()) {
    return;
  }
  auto compiled = std::make_shared<Bytes>();
  call.on_return = [&code = call.session.code(), arguments = call.arguments<Arguments>(),
                    compiled](CUresult result) {
    cubin_of_current_load() = nullptr;
    if (result != CUDA_SUCCESS) {
      return;
    }
    if constexpr (std::is_convertible_v<decltype(arguments.*source), const char*>) {
      code.add_file(*(arguments.*handle), arguments.*source, std::move(*compiled));
    } else {
      code.add_image(*(arguments.*handle), arguments.*source, std::move(*compiled));
    }
  };
  cubin_of_current_load() = compiled.get();
}

template <typename Arguments, auto child, auto parent>
void on_derive(const DriverCall& call) {
  if (call.has_succeeded()) {
    const auto& arguments = call.arguments<Arguments>();
    call.session.code().add_child(*(arguments.*child), arguments.*parent);
  }
}

/// Looking up a module's variables waits for any thread that is blocked in the driver. A program
/// preloads a kernel that other kernels will wait for, so the lookup is done at that load. Without
/// `--kernel`, it is done at the module's first launch.
void describe_early(const DriverCall& call, CUfunction function) {
  Session& session = call.session;
  if (session.watch().needs_kernel_name && call.data.context != nullptr &&
      session.code().identify(function).matches) {
    session.code().resolve(function, session.streams().context_of(call.data.context));
  }
}

void on_get_module_function(const DriverCall& call) {
  if (call.has_succeeded()) {
    describe_early(call, *call.arguments<cuModuleGetFunction_params>().hfunc);
  }
}

void on_get_kernel_function(const DriverCall& call) {
  if (call.has_succeeded()) {
    const auto& arguments = call.arguments<cuKernelGetFunction_params>();
    call.session.code().add_child(*arguments.pFunc, arguments.kernel);
    describe_early(call, *arguments.pFunc);
  }
}

void on_enumerate_kernels(const DriverCall& call) {
  const auto& arguments = call.arguments<cuLibraryEnumerateKernels_params>();
  unsigned count = 0;
  if (call.has_succeeded() &&
      driver().cuLibraryGetKernelCount.attempt(&count, arguments.lib) == CUDA_SUCCESS) {
    for (CUkernel kernel : std::span(arguments.kernels, std::min(count, arguments.numKernels))) {
      call.session.code().add_child(kernel, arguments.lib);
    }
  }
}

/// The address of a variable may be handed to another module's kernel.
template <typename Arguments, auto owner>
void on_get_variable(const DriverCall& call) {
  const auto& arguments = call.arguments<Arguments>();
  if (!call.has_succeeded() || arguments.dptr == nullptr) {
    return;
  }
  call.session.code().note_variable_lookup(arguments.*owner);
  Allocation variable{.address = {*arguments.dptr},
                      .source = MemorySource::Variable,
                      .reservation = std::bit_cast<std::uint64_t>(arguments.*owner)};
  CUdeviceptr start = 0;
  std::size_t size = arguments.bytes ? *arguments.bytes : 0;
  if (arguments.bytes == nullptr &&
      driver().cuMemGetAddressRange.attempt(&start, &size, *arguments.dptr) == CUDA_SUCCESS) {
    size -= *arguments.dptr - start;
  }
  variable.size = size;
  const GpuContext* context =
      call.data.context ? &call.session.streams().context_of(call.data.context) : nullptr;
  call.session.memory().add_if_unknown({variable, context});
}

template <typename Arguments, auto handle>
void on_unload(const DriverCall& call) {
  if (!call.is_entering()) {
    return;
  }
  // A backup of the module's variables may still be pending. The driver waits for the GPU here too.
  Session& session = call.session;
  take_turn(call, {});
  if (session.watch().is_post_mortem()) {
    // A module belongs to one context, and a library to all contexts.
    const bool is_module = std::is_same_v<Arguments, cuModuleUnload_params> && call.data.context;
    session.wait_for_launches(
        longest_wait_before_a_free,
        is_module ? &session.streams().context_of(call.data.context) : nullptr);
  }
  const void* unloaded = call.arguments<Arguments>().*handle;
  const auto held = session.hold_off_reading();
  session.code().remove(unloaded);
  session.memory().remove_if([&](const MemoryMap::Entry& entry) {
    return entry.allocation.source == MemorySource::Variable &&
           entry.allocation.reservation == std::bit_cast<std::uint64_t>(unloaded);
  });
}

template <typename Arguments>
void on_set_attribute(const DriverCall& call) {
  const CUfunction_attribute attribute = call.arguments<Arguments>().attrib;
  if (call.has_succeeded() && attribute >= CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH &&
      attribute <= CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH) {
    call.session.code().note_cluster_attribute();
  }
}

void on_link_data(const DriverCall& call) {
  if (call.has_succeeded()) {
    const auto& arguments = call.arguments<cuLinkAddData_v2_params>();
    call.session.code().add_link_input(
        arguments.state, {static_cast<const std::byte*>(arguments.data), arguments.size});
  }
}

void on_link_file(const DriverCall& call) {
  const auto& arguments = call.arguments<cuLinkAddFile_v2_params>();
  if (call.has_succeeded() && arguments.type != CU_JIT_INPUT_LIBRARY) {
    call.session.code().add_link_input(arguments.state, bytes_of(read_file(arguments.path)));
  }
}

void on_link_complete(const DriverCall& call) {
  const auto& arguments = call.arguments<cuLinkComplete_params>();
  if (call.has_succeeded() && arguments.cubinOut != nullptr) {
    call.session.code().complete_link(arguments.state, ptx::image_at(*arguments.cubinOut));
  }
}

void on_link_destroy(const DriverCall& call) {
  if (call.is_entering()) {
    call.session.code().remove_link(call.arguments<cuLinkDestroy_params>().state);
  }
}

}  // namespace

void on_cubin_loaded(Session& session, ByteSpan cubin) {
  if (cubin_of_current_load() != nullptr) {
    *cubin_of_current_load() = to_bytes(cubin);
  } else {
    session.code().add_loaded_cubin(cubin);
  }
}

std::vector<HookRow> code_hooks() {
  return {
      PTXSTEP_HOOK_WITH(cuModuleLoad, on_load, module, fname),
      PTXSTEP_HOOK_WITH(cuModuleLoadData, on_load, module, image),
      PTXSTEP_HOOK_WITH(cuModuleLoadDataEx, on_load, module, image),
      PTXSTEP_HOOK_WITH(cuModuleLoadFatBinary, on_load, module, fatCubin),
      PTXSTEP_HOOK_WITH(cuLibraryLoadData, on_load, library, code),
      PTXSTEP_HOOK_WITH(cuLibraryLoadFromFile, on_load, library, fileName),
      PTXSTEP_HOOK_WITH(cuLibraryGetKernel, on_derive, pKernel, library),
      PTXSTEP_HOOK_WITH(cuLibraryGetModule, on_derive, pMod, library),
      {"cuKernelGetFunction", on_get_kernel_function},
      {"cuModuleGetFunction", on_get_module_function},
      {"cuLibraryEnumerateKernels", on_enumerate_kernels},
      PTXSTEP_HOOK_ON(cuModuleGetGlobal_v2, on_get_variable, hmod),
      PTXSTEP_HOOK_ON(cuLibraryGetGlobal, on_get_variable, library),
      PTXSTEP_HOOK_ON(cuLibraryGetManaged, on_get_variable, library),
      PTXSTEP_HOOK_ON(cuModuleUnload, on_unload, hmod),
      PTXSTEP_HOOK_ON(cuLibraryUnload, on_unload, library),
      PTXSTEP_HOOK(cuFuncSetAttribute, on_set_attribute),
      PTXSTEP_HOOK(cuKernelSetAttribute, on_set_attribute),
      {"cuLinkAddData_v2", on_link_data},
      {"cuLinkAddFile_v2", on_link_file},
      {"cuLinkComplete", on_link_complete},
      {"cuLinkDestroy", on_link_destroy},
  };
}

}  // namespace ptxstep
