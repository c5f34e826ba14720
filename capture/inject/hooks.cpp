#include "capture/inject/hooks.hpp"

namespace ptxstep {
namespace {

/// Set while this thread is inside a call that loads code, to receive what the driver compiles.
std::optional<Bytes>& cubin_of_current_load() {
  thread_local std::optional<Bytes> cubin;
  return cubin;
}

template <typename Arguments>
LaunchCall decode_launch(const Arguments& arguments) {
  LaunchCall call{.function = arguments.f, .parameters = arguments.kernelParams};
  const auto read_configuration = [&](const auto& from) {
    call.shape.grid = {from.gridDimX, from.gridDimY, from.gridDimZ};
    call.shape.block = {from.blockDimX, from.blockDimY, from.blockDimZ};
    call.shape.shared_bytes = from.sharedMemBytes;
    call.stream = from.hStream;
  };
  if constexpr (requires { arguments.config; }) {
    if (arguments.config == nullptr) {
      return {};
    }
    read_configuration(*arguments.config);
    call.add_attributes({arguments.config->attrs, arguments.config->numAttrs});
  } else {
    read_configuration(arguments);
  }
  if constexpr (requires { arguments.extra; }) {
    call.extra = arguments.extra;
  } else {
    call.shape.cooperative = true;
  }
  return call;
}

template <typename Arguments>
void on_launch(const DriverCall& call) {
  if (!call.is_entering()) {
    if (*call.data.correlationData != 0) {
      call.session.leave_launch(call.has_succeeded());
    }
    return;
  }
  LaunchCall launch = decode_launch(call.arguments<Arguments>());
  if (launch.stream == nullptr && std::string_view(call.data.functionName).ends_with("_ptsz")) {
    launch.stream = CU_STREAM_PER_THREAD;
  }
  *call.data.correlationData = 0;
  if (call.session.enter_launch(launch)) {
    *call.data.correlationData = 1;
    lock_kept_for_launch() = std::move(call.lock);
  }
}

template <typename Arguments, auto handle, auto source>
void on_load(const DriverCall& call) {
  if (call.is_entering()) {
    cubin_of_current_load().emplace();
    return;
  }
  Bytes compiled = std::exchange(cubin_of_current_load(), {}).value_or(Bytes());
  if (!call.has_succeeded()) {
    return;
  }
  const auto& arguments = call.arguments<Arguments>();
  if constexpr (std::is_convertible_v<decltype(arguments.*source), const char*>) {
    call.session.code().add_file(*(arguments.*handle), arguments.*source, std::move(compiled));
  } else {
    call.session.code().add_image(*(arguments.*handle), arguments.*source, std::move(compiled));
  }
}

template <typename Arguments, auto child, auto parent>
void on_derive(const DriverCall& call) {
  if (call.has_succeeded()) {
    const auto& arguments = call.arguments<Arguments>();
    call.session.code().add_child(*(arguments.*child), arguments.*parent);
  }
}

template <typename Arguments, auto handle>
void on_unload(const DriverCall& call) {
  if (call.is_entering()) {
    call.session.unload_code(call.arguments<Arguments>().*handle);
  }
}

template <typename Pointer>
std::uint64_t as_address(Pointer pointer) {
  return std::bit_cast<std::uint64_t>(pointer);
}

template <typename Arguments, auto result, auto size>
void on_allocate(const DriverCall& call) {
  if (call.has_succeeded()) {
    const auto& arguments = call.arguments<Arguments>();
    call.session.addresses().add(as_address(*(arguments.*result)), arguments.*size);
  }
}

template <typename Arguments, auto address, auto size>
void on_map(const DriverCall& call) {
  if (call.has_succeeded()) {
    const auto& arguments = call.arguments<Arguments>();
    call.session.addresses().add(as_address(arguments.*address), arguments.*size);
  }
}

void on_allocate_pitched(const DriverCall& call) {
  if (call.has_succeeded()) {
    const auto& arguments = call.arguments<cuMemAllocPitch_v2_params>();
    call.session.addresses().add(*arguments.dptr, *arguments.pPitch * arguments.Height);
  }
}

/// Having taken the lock is all: memory must not go while a launch is being recorded.
void on_free(const DriverCall& /*call*/) {}

void on_begin_stream_capture(const DriverCall& call) {
  if (!call.has_succeeded()) {
    call.session.count_stream_captures(call.is_entering() ? 1 : -1);
  }
}

void on_end_stream_capture(const DriverCall& call) {
  if (call.has_succeeded()) {
    call.session.count_stream_captures(-1);
  }
}

void on_unsupported_launch(const DriverCall& call) {
  if (call.has_succeeded()) {
    const std::string_view name = call.data.functionName;
    call.session.note_omission(
        fmt::format("the kernels that {} ran were not recorded", name.substr(0, name.find('_'))));
  }
}

}  // namespace

std::unique_lock<std::mutex>& lock_kept_for_launch() {
  thread_local std::unique_lock<std::mutex> lock;
  return lock;
}

void on_cubin_loaded(CaptureSession& session, ByteSpan cubin) {
  if (cubin_of_current_load()) {
    *cubin_of_current_load() = to_bytes(cubin);
  } else {
    session.code().add_loaded_cubin(cubin);
  }
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of names.
#define HOOK(function, hook) {CUPTI_DRIVER_TRACE_CBID_##function, hook}
#define LAUNCH_HOOK(function) HOOK(function, on_launch<function##_params>)
#define HOOK_WITH(function, hook, first, second) \
  HOOK(function, (hook<function##_params, &function##_params::first, &function##_params::second>))
#define UNLOAD_HOOK(function, handle) \
  HOOK(function, (on_unload<function##_params, &function##_params::handle>))
// NOLINTEND(bugprone-macro-parentheses)

const std::map<CUpti_CallbackId, Hook>& driver_hooks() {
  static const auto* const hooks = new std::map<CUpti_CallbackId, Hook>{
      LAUNCH_HOOK(cuLaunchKernel),
      LAUNCH_HOOK(cuLaunchKernel_ptsz),
      LAUNCH_HOOK(cuLaunchKernelEx),
      LAUNCH_HOOK(cuLaunchKernelEx_ptsz),
      LAUNCH_HOOK(cuLaunchCooperativeKernel),
      LAUNCH_HOOK(cuLaunchCooperativeKernel_ptsz),
      HOOK(cuGraphLaunch, on_unsupported_launch),
      HOOK(cuGraphLaunch_ptsz, on_unsupported_launch),
      HOOK(cuLaunch, on_unsupported_launch),
      HOOK(cuLaunchGrid, on_unsupported_launch),
      HOOK(cuLaunchGridAsync, on_unsupported_launch),
      HOOK(cuLaunchCooperativeKernelMultiDevice, on_unsupported_launch),

      HOOK_WITH(cuModuleLoad, on_load, module, fname),
      HOOK_WITH(cuModuleLoadData, on_load, module, image),
      HOOK_WITH(cuModuleLoadDataEx, on_load, module, image),
      HOOK_WITH(cuModuleLoadFatBinary, on_load, module, fatCubin),
      HOOK_WITH(cuLibraryLoadData, on_load, library, code),
      HOOK_WITH(cuLibraryLoadFromFile, on_load, library, fileName),
      HOOK_WITH(cuLibraryGetKernel, on_derive, pKernel, library),
      HOOK_WITH(cuLibraryGetModule, on_derive, pMod, library),
      HOOK_WITH(cuKernelGetFunction, on_derive, pFunc, kernel),
      UNLOAD_HOOK(cuModuleUnload, hmod),
      UNLOAD_HOOK(cuLibraryUnload, library),

      HOOK_WITH(cuMemAlloc_v2, on_allocate, dptr, bytesize),
      HOOK_WITH(cuMemAllocManaged, on_allocate, dptr, bytesize),
      HOOK_WITH(cuMemAllocAsync, on_allocate, dptr, bytesize),
      HOOK_WITH(cuMemAllocAsync_ptsz, on_allocate, dptr, bytesize),
      HOOK_WITH(cuMemAllocFromPoolAsync, on_allocate, dptr, bytesize),
      HOOK_WITH(cuMemAllocFromPoolAsync_ptsz, on_allocate, dptr, bytesize),
      HOOK_WITH(cuMemAllocHost_v2, on_allocate, pp, bytesize),
      HOOK_WITH(cuMemHostAlloc, on_allocate, pp, bytesize),
      HOOK_WITH(cuMemHostRegister_v2, on_map, p, bytesize),
      HOOK_WITH(cuMemMap, on_map, ptr, size),
      HOOK(cuMemAllocPitch_v2, on_allocate_pitched),
      HOOK(cuMemFree_v2, on_free),
      HOOK(cuMemFreeAsync, on_free),
      HOOK(cuMemFreeAsync_ptsz, on_free),
      HOOK(cuMemFreeHost, on_free),
      HOOK(cuMemHostUnregister, on_free),
      HOOK(cuMemUnmap, on_free),

      HOOK(cuStreamBeginCapture_v2, on_begin_stream_capture),
      HOOK(cuStreamBeginCapture_v2_ptsz, on_begin_stream_capture),
      HOOK(cuStreamBeginCaptureToGraph, on_begin_stream_capture),
      HOOK(cuStreamBeginCaptureToGraph_ptsz, on_begin_stream_capture),
      HOOK(cuStreamEndCapture, on_end_stream_capture),
      HOOK(cuStreamEndCapture_ptsz, on_end_stream_capture),
  };
  return *hooks;
}

#undef UNLOAD_HOOK
#undef HOOK_WITH
#undef LAUNCH_HOOK
#undef HOOK

}  // namespace ptxstep
