#include "capture/inject/hooks.hpp"

#include "capture/inject/copy_layout.hpp"
#include "ptx/container/image.hpp"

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
    call.set_configuration(from);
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

CUstream stream_of(const DriverCall& call, CUstream stream) {
  return stream == nullptr && std::string_view(call.data.functionName).ends_with("_ptsz")
             ? CU_STREAM_PER_THREAD
             : stream;
}

/// `enter` returns whether the session must be told when the call returns.
template <typename Enter>
void around_launch(const DriverCall& call, const Enter& enter) {
  if (call.is_entering()) {
    *call.data.correlationData = 0;
    if (enter()) {
      *call.data.correlationData = 1;
      lock_kept_for_launch() = std::move(call.lock);
    }
  } else if (*call.data.correlationData != 0) {
    call.session.leave_launch(call.has_succeeded());
  }
}

template <typename Arguments>
void on_launch(const DriverCall& call) {
  around_launch(call, [&] {
    LaunchCall launch = decode_launch(call.arguments<Arguments>());
    launch.stream = stream_of(call, launch.stream);
    return call.session.enter_launch(launch);
  });
}

void on_graph_launch(const DriverCall& call) {
  const auto& arguments = call.arguments<cuGraphLaunch_params>();
  around_launch(call, [&] {
    return call.session.enter_graph_launch(arguments.hGraph, stream_of(call, arguments.hStream));
  });
}

/// Every function that makes an executable graph starts with the same two arguments.
void on_graph_made(const DriverCall& call) {
  if (call.has_succeeded()) {
    const auto& arguments = call.arguments<cuGraphInstantiateWithFlags_params>();
    call.session.graphs().read(*arguments.phGraphExec, arguments.hGraph, false);
  }
}

void on_graph_update(const DriverCall& call) {
  if (call.has_succeeded()) {
    const auto& arguments = call.arguments<cuGraphExecUpdate_v2_params>();
    call.session.graphs().read(arguments.hGraphExec, arguments.hGraph, true);
  }
}

template <typename Arguments, auto parameters>
void on_node_change(const DriverCall& call) {
  if (call.has_succeeded()) {
    const auto& arguments = call.arguments<Arguments>();
    call.session.graphs().set_parameters(arguments.hGraphExec, arguments.hNode,
                                         *(arguments.*parameters));
  }
}

void on_node_enabled(const DriverCall& call) {
  if (call.has_succeeded()) {
    const auto& arguments = call.arguments<cuGraphNodeSetEnabled_params>();
    call.session.graphs().set_enabled(arguments.hGraphExec, arguments.hNode,
                                      arguments.isEnabled != 0);
  }
}

/// These functions, like the one that destroys it, take the executable graph first.
void on_unsupported_graph_change(const DriverCall& call) {
  if (call.has_succeeded()) {
    call.session.graphs().set_unsupported(call.arguments<cuGraphExecDestroy_params>().hGraphExec,
                                          fmt::format("{} changed it", call.data.functionName));
  }
}

void on_graph_destroyed(const DriverCall& call) {
  call.session.graphs().remove(call.arguments<cuGraphExecDestroy_params>().hGraphExec);
}

/// The synchronous, asynchronous and per-thread forms of a copy or a memset start alike.
template <typename Arguments, std::uint64_t element_size = 1>
void on_transfer(const DriverCall& call) {
  if (!call.has_succeeded()) {
    return;
  }
  const auto& arguments = call.arguments<Arguments>();
  if constexpr (requires { arguments.N; }) {
    call.session.add_transfer({{arguments.dstDevice}, arguments.N * element_size});
  } else if constexpr (requires { arguments.srcHost; }) {
    call.session.add_transfer({{arguments.dstDevice}, arguments.ByteCount});
    call.session.add_upload({arguments.dstDevice}, arguments.srcHost, arguments.ByteCount);
  } else if constexpr (requires { arguments.srcDevice; }) {
    call.session.add_transfer(
        {{arguments.dstDevice}, arguments.ByteCount, DeviceAddress{arguments.srcDevice}});
  } else {
    call.session.add_transfer({{arguments.dst}, arguments.ByteCount, DeviceAddress{arguments.src}});
    call.session.add_upload({arguments.dst}, std::bit_cast<const void*>(arguments.src),
                            arguments.ByteCount);
  }
}

template <typename Arguments, std::uint64_t element_size = 1>
void on_pitched_transfer(const DriverCall& call) {
  if (!call.has_succeeded()) {
    return;
  }
  const auto& arguments = call.arguments<Arguments>();
  if constexpr (requires { arguments.pCopy; }) {
    if (const auto layout = CopyLayout::of(*arguments.pCopy)) {
      for (const Transfer& row : layout->transfers()) {
        call.session.add_transfer(row);
      }
    }
  } else {
    const CopyLayout layout{.to = {{arguments.dstDevice}, arguments.dstPitch},
                            .width = arguments.Width * element_size,
                            .rows = arguments.Height};
    for (const Transfer& row : layout.transfers()) {
      call.session.add_transfer(row);
    }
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
  if (call.is_entering()) {
    call.session.before_allocation(call.arguments<Arguments>().*size);
  } else if (call.has_succeeded()) {
    const auto& arguments = call.arguments<Arguments>();
    call.session.add_allocation(as_address(*(arguments.*result)), arguments.*size);
  }
}

template <typename Arguments, auto address, auto size>
void on_map(const DriverCall& call) {
  if (call.has_succeeded()) {
    const auto& arguments = call.arguments<Arguments>();
    call.session.add_allocation(as_address(arguments.*address), arguments.*size);
  }
}

void on_allocate_pitched(const DriverCall& call) {
  if (call.has_succeeded()) {
    const auto& arguments = call.arguments<cuMemAllocPitch_v2_params>();
    call.session.add_allocation(*arguments.dptr, *arguments.pPitch * arguments.Height);
  }
}

/// This also holds memory back from being freed while a launch is being recorded.
template <typename Arguments, auto address>
void on_free(const DriverCall& call) {
  if (call.is_entering()) {
    const auto& arguments = call.arguments<Arguments>();
    std::optional<CUstream> stream;
    if constexpr (requires { arguments.hStream; }) {
      stream = stream_of(call, arguments.hStream);
    }
    call.session.remove_allocations(as_address(arguments.*address), 1, stream);
  }
}

template <typename Arguments, auto result>
void on_import(const DriverCall& call) {
  if (call.has_succeeded() && call.arguments<Arguments>().*result != nullptr) {
    call.session.add_import(*(call.arguments<Arguments>().*result));
  }
}

void on_set_access(const DriverCall& call) { call.session.forget_memory_details(); }

void on_create_memory(const DriverCall& call) {
  if (call.is_entering()) {
    call.session.before_allocation(call.arguments<cuMemCreate_params>().size);
  }
}

void on_context_ending(const DriverCall& call) {
  if (call.is_entering()) {
    call.session.wait_for_flights();
  }
}

void on_primary_context_ending(const DriverCall& call) {
  if (call.is_entering()) {
    call.session.wait_for_flights(call.arguments<cuDevicePrimaryCtxRelease_v2_params>().dev);
  }
}

void on_unmap(const DriverCall& call) {
  if (call.is_entering()) {
    const auto& arguments = call.arguments<cuMemUnmap_params>();
    call.session.remove_allocations(arguments.ptr, arguments.size);
  }
}

template <typename Arguments, auto result>
void on_create_texture(const DriverCall& call) {
  if (call.has_succeeded()) {
    call.session.unsaved().add_handle(*(call.arguments<Arguments>().*result));
  }
}

template <typename Arguments, auto handle>
void on_destroy_texture(const DriverCall& call) {
  if (call.has_succeeded()) {
    call.session.unsaved().remove_handle(call.arguments<Arguments>().*handle);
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
  call.session.code().remove_link(call.arguments<cuLinkDestroy_params>().state);
}

template <bool is_on>
void on_profiler(const DriverCall& call) {
  call.session.set_profiling(is_on);
}

void on_begin_stream_capture(const DriverCall& call) {
  if (!call.has_succeeded()) {
    call.session.count_stream_captures(call.is_entering() ? 1 : -1);
  }
}

/// A capture that has been spoilt ends with an error.
void on_end_stream_capture(const DriverCall& call) {
  const bool is_capturing = call.session.is_being_captured(
      stream_of(call, call.arguments<cuStreamEndCapture_params>().hStream));
  if (call.is_entering()) {
    *call.data.correlationData = is_capturing ? 1 : 0;
  } else if (*call.data.correlationData != 0 && !is_capturing) {
    call.session.count_stream_captures(-1);
  }
}

void on_unsupported_launch(const DriverCall& call) {
  if (call.has_succeeded()) {
    const std::string_view name = call.data.functionName;
    call.session.snapshots().note_omission(
        fmt::format("the kernels that {} ran were not recorded", name.substr(0, name.find('_'))));
  }
}

}  // namespace

std::unique_lock<std::mutex>& lock_kept_for_launch() {
  static thread_local std::unique_lock<std::mutex> lock;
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
#define HOOK_ON(function, hook, member) \
  HOOK(function, (hook<function##_params, &function##_params::member>))
#define TRANSFER_HOOKS(hook, function, async, size)           \
  HOOK(function, (hook<function##_params, size>)),            \
      HOOK(function##_ptds, (hook<function##_params, size>)), \
      HOOK(async, (hook<function##_params, size>)),           \
      HOOK(async##_ptsz, (hook<function##_params, size>))
// NOLINTEND(bugprone-macro-parentheses)

HookTable list_hooks() {
  const std::initializer_list<std::pair<CUpti_CallbackId, Hook>> hooks{
      LAUNCH_HOOK(cuLaunchKernel),
      LAUNCH_HOOK(cuLaunchKernel_ptsz),
      LAUNCH_HOOK(cuLaunchKernelEx),
      LAUNCH_HOOK(cuLaunchKernelEx_ptsz),
      LAUNCH_HOOK(cuLaunchCooperativeKernel),
      LAUNCH_HOOK(cuLaunchCooperativeKernel_ptsz),

      HOOK(cuLaunch, on_unsupported_launch),
      HOOK(cuLaunchGrid, on_unsupported_launch),
      HOOK(cuLaunchGridAsync, on_unsupported_launch),
      HOOK(cuLaunchCooperativeKernelMultiDevice, on_unsupported_launch),

      HOOK(cuGraphLaunch, on_graph_launch),
      HOOK(cuGraphLaunch_ptsz, on_graph_launch),
      HOOK(cuGraphInstantiate_v2, on_graph_made),
      HOOK(cuGraphInstantiateWithFlags, on_graph_made),
      HOOK(cuGraphInstantiateWithParams, on_graph_made),
      HOOK(cuGraphInstantiateWithParams_ptsz, on_graph_made),
      HOOK(cuGraphExecUpdate, on_graph_update),
      HOOK(cuGraphExecUpdate_v2, on_graph_update),
      HOOK_ON(cuGraphExecKernelNodeSetParams_v2, on_node_change, nodeParams),
      HOOK_ON(cuGraphExecMemcpyNodeSetParams, on_node_change, copyParams),
      HOOK_ON(cuGraphExecMemsetNodeSetParams, on_node_change, memsetParams),
      HOOK(cuGraphNodeSetEnabled, on_node_enabled),
      HOOK(cuGraphExecKernelNodeSetParams, on_unsupported_graph_change),
      HOOK(cuGraphExecNodeSetParams, on_unsupported_graph_change),
      HOOK(cuGraphExecChildGraphNodeSetParams, on_unsupported_graph_change),
      HOOK(cuGraphExecDestroy, on_graph_destroyed),

      TRANSFER_HOOKS(on_transfer, cuMemcpy, cuMemcpyAsync, 1),
      TRANSFER_HOOKS(on_transfer, cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, 1),
      TRANSFER_HOOKS(on_transfer, cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, 1),
      TRANSFER_HOOKS(on_transfer, cuMemsetD8_v2, cuMemsetD8Async, 1),
      TRANSFER_HOOKS(on_transfer, cuMemsetD16_v2, cuMemsetD16Async, 2),
      TRANSFER_HOOKS(on_transfer, cuMemsetD32_v2, cuMemsetD32Async, 4),
      TRANSFER_HOOKS(on_pitched_transfer, cuMemcpy2D_v2, cuMemcpy2DAsync_v2, 1),
      TRANSFER_HOOKS(on_pitched_transfer, cuMemcpy3D_v2, cuMemcpy3DAsync_v2, 1),
      HOOK(cuMemcpy2DUnaligned_v2, on_pitched_transfer<cuMemcpy2D_v2_params>),
      HOOK(cuMemcpy2DUnaligned_v2_ptds, on_pitched_transfer<cuMemcpy2D_v2_params>),
      TRANSFER_HOOKS(on_pitched_transfer, cuMemsetD2D8_v2, cuMemsetD2D8Async, 1),
      TRANSFER_HOOKS(on_pitched_transfer, cuMemsetD2D16_v2, cuMemsetD2D16Async, 2),
      TRANSFER_HOOKS(on_pitched_transfer, cuMemsetD2D32_v2, cuMemsetD2D32Async, 4),

      HOOK_WITH(cuModuleLoad, on_load, module, fname),
      HOOK_WITH(cuModuleLoadData, on_load, module, image),
      HOOK_WITH(cuModuleLoadDataEx, on_load, module, image),
      HOOK_WITH(cuModuleLoadFatBinary, on_load, module, fatCubin),
      HOOK_WITH(cuLibraryLoadData, on_load, library, code),
      HOOK_WITH(cuLibraryLoadFromFile, on_load, library, fileName),
      HOOK_WITH(cuLibraryGetKernel, on_derive, pKernel, library),
      HOOK_WITH(cuLibraryGetModule, on_derive, pMod, library),
      HOOK_WITH(cuKernelGetFunction, on_derive, pFunc, kernel),
      HOOK_ON(cuModuleUnload, on_unload, hmod),
      HOOK_ON(cuLibraryUnload, on_unload, library),
      HOOK(cuLinkAddData_v2, on_link_data),
      HOOK(cuLinkAddFile_v2, on_link_file),
      HOOK(cuLinkComplete, on_link_complete),
      HOOK(cuLinkDestroy, on_link_destroy),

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
      HOOK_ON(cuMemFree_v2, on_free, dptr),
      HOOK_ON(cuMemFreeAsync, on_free, dptr),
      HOOK_ON(cuMemFreeAsync_ptsz, on_free, dptr),
      HOOK_ON(cuMemFreeHost, on_free, p),
      HOOK_ON(cuMemHostUnregister, on_free, p),
      HOOK_ON(cuIpcOpenMemHandle_v2, on_import, pdptr),
      HOOK_ON(cuMemPoolImportPointer, on_import, ptr_out),
      HOOK_ON(cuExternalMemoryGetMappedBuffer, on_import, devPtr),
      HOOK_ON(cuIpcCloseMemHandle, on_free, dptr),
      HOOK(cuMemSetAccess, on_set_access),
      HOOK(cuMemCreate, on_create_memory),
      HOOK(cuMemUnmap, on_unmap),
      HOOK(cuCtxDestroy_v2, on_context_ending),
      HOOK(cuDevicePrimaryCtxReset_v2, on_primary_context_ending),
      HOOK(cuDevicePrimaryCtxRelease_v2, on_primary_context_ending),
      HOOK_ON(cuTexObjectCreate, on_create_texture, pTexObject),
      HOOK_ON(cuSurfObjectCreate, on_create_texture, pSurfObject),
      HOOK_ON(cuTexObjectDestroy, on_destroy_texture, texObject),
      HOOK_ON(cuSurfObjectDestroy, on_destroy_texture, surfObject),

      HOOK(cuProfilerStart, on_profiler<true>),
      HOOK(cuProfilerStop, on_profiler<false>),

      HOOK(cuStreamBeginCapture_v2, on_begin_stream_capture),
      HOOK(cuStreamBeginCapture_v2_ptsz, on_begin_stream_capture),
      HOOK(cuStreamBeginCaptureToGraph, on_begin_stream_capture),
      HOOK(cuStreamBeginCaptureToGraph_ptsz, on_begin_stream_capture),
      HOOK(cuStreamEndCapture, on_end_stream_capture),
      HOOK(cuStreamEndCapture_ptsz, on_end_stream_capture),
  };
  HookTable table{};
  for (const auto& [id, hook] : hooks) {
    table.at(id) = hook;
  }
  return table;
}

#undef TRANSFER_HOOKS
#undef HOOK_ON
#undef HOOK_WITH
#undef LAUNCH_HOOK
#undef HOOK

}  // namespace ptxstep
