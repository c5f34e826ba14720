#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>

#include <cuda.h>

#include "base/finding.hpp"
#include "base/shared_library.hpp"
#include "harness/device/device.hpp"

/// Every Driver API function that ptxstep calls.
// clang-format off
#define PTXSTEP_DRIVER_FUNCTIONS(X) \
  X(cuArray3DCreate) X(cuArray3DGetDescriptor) X(cuArrayDestroy) X(cuMipmappedArrayCreate) \
  X(cuMipmappedArrayDestroy) X(cuMipmappedArrayGetLevel) X(cuSurfObjectCreate) \
  X(cuSurfObjectDestroy) X(cuTexObjectCreate) X(cuTexObjectDestroy) \
  X(cuCtxFromGreenCtx) X(cuCtxGetCurrent) X(cuCtxGetDevice) X(cuCtxGetLimit) X(cuCtxPopCurrent) \
  X(cuCtxPushCurrent) X(cuCtxSetCurrent) X(cuCtxSetLimit) X(cuCtxSynchronize) X(cuDeviceGet) \
  X(cuDeviceGetAttribute) X(cuDeviceGetCount) X(cuDeviceGetDefaultMemPool) X(cuDeviceGetMemPool) \
  X(cuDeviceGetName) X(cuDeviceGetPCIBusId) X(cuDeviceGetUuid_v2) X(cuDevicePrimaryCtxRelease) \
  X(cuDevicePrimaryCtxRetain) X(cuMemAlloc) X(cuMemFree) \
  X(cuDeviceSetMemPool) X(cuDriverGetVersion) X(cuEventCreate) X(cuEventDestroy) \
  X(cuEventElapsedTime) X(cuEventQuery) X(cuEventRecord) X(cuEventSynchronize) \
  X(cuFuncGetAttribute) X(cuFuncGetModule) X(cuFuncGetName) X(cuFuncGetParamInfo) \
  X(cuFuncSetAttribute) X(cuGetErrorName) X(cuGetErrorString) X(cuGraphBatchMemOpNodeGetParams) \
  X(cuGraphChildGraphNodeGetGraph) X(cuGraphCreate) X(cuGraphDestroy) \
  X(cuGraphEventRecordNodeGetEvent) X(cuGraphEventWaitNodeGetEvent) X(cuGraphGetNodes) \
  X(cuGraphHostNodeGetParams) X(cuGraphInstantiateWithFlags) X(cuGraphKernelNodeGetAttribute) \
  X(cuGraphKernelNodeGetParams) X(cuGraphLaunch) X(cuGraphMemAllocNodeGetParams) \
  X(cuGraphMemFreeNodeGetParams) X(cuGraphMemcpyNodeGetParams) X(cuGraphMemsetNodeGetParams) \
  X(cuGraphNodeGetDependencies_v2) X(cuGraphNodeGetType) X(cuGraphNodeSetEnabled) X(cuGraphUpload) \
  X(cuInit) X(cuIpcGetMemHandle) X(cuIpcOpenMemHandle) X(cuKernelGetFunction) \
  X(cuKernelGetLibrary) X(cuKernelGetName) X(cuLaunchHostFunc) X(cuLaunchKernel) \
  X(cuLaunchKernelEx) X(cuLibraryGetKernelCount) X(cuLinkAddData) X(cuLinkComplete) \
  X(cuLinkCreate) X(cuLinkDestroy) X(cuMemAddressFree) X(cuMemAddressReserve) X(cuMemAllocHost) \
  X(cuMemCreate) X(cuMemExportToShareableHandle) X(cuMemFreeHost) X(cuMemGetAddressRange) \
  X(cuMemGetAllocationGranularity) X(cuMemGetAllocationPropertiesFromHandle) \
  X(cuMemHostGetDevicePointer) X(cuMemHostRegister) X(cuMemHostUnregister) \
  X(cuMemImportFromShareableHandle) X(cuMemMap) X(cuMemPoolCreate) X(cuMemPoolDestroy) \
  X(cuMemPoolExportPointer) X(cuMemPoolExportToShareableHandle) X(cuMemPoolGetAccess) \
  X(cuMemPoolGetAttribute) X(cuMemPoolImportFromShareableHandle) X(cuMemPoolImportPointer) \
  X(cuMemPoolSetAccess) X(cuMemPoolSetAttribute) X(cuMemPoolTrimTo) X(cuMemRelease) \
  X(cuMemRetainAllocationHandle) X(cuMemSetAccess) X(cuMemUnmap) X(cuMemcpy3DAsync) \
  X(cuMemcpyAsync) X(cuMemcpyDtoH) X(cuMemcpyHtoD) X(cuMemsetD2D16Async) X(cuMemsetD2D32Async) \
  X(cuMemsetD2D8Async) X(cuMemsetD8) X(cuModuleGetFunction) X(cuModuleGetGlobal) \
  X(cuModuleLoadData) X(cuModuleUnload) X(cuPointerGetAttributes) X(cuStreamBatchMemOp) \
  X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamGetCtx) X(cuStreamGetFlags) \
  X(cuStreamGetGreenCtx) X(cuStreamIsCapturing) X(cuStreamQuery) X(cuStreamSynchronize) \
  X(cuStreamWaitEvent) X(cuStreamWriteValue32) X(cuThreadExchangeStreamCaptureMode)
// clang-format on

namespace ptxstep {

/// There is no driver, or it has no GPU to offer.
class NoGpuError : public SystemError {
 public:
  using SystemError::SystemError;
};

class DriverError : public SystemError {
 public:
  DriverError(std::string_view function, CUresult result);
  CUresult result() const { return result_; }

 private:
  CUresult result_;
};

/// Returns null if the driver is too old to have the symbol.
void* find_driver_symbol(const SharedLibrary& library, std::string_view name);

template <typename Signature>
class DriverFunction;

template <typename... Arguments>
class DriverFunction<CUresult(Arguments...)> {
 public:
  DriverFunction(const SharedLibrary& library, const char* name)
      : name_(name),
        function_(reinterpret_cast<CUresult (*)(Arguments...)>(find_driver_symbol(library, name))) {
  }

  /// Returns the result instead of throwing, for calls that are expected to fail sometimes.
  CUresult attempt(Arguments... arguments) const {
    return function_ ? function_(arguments...) : CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER;
  }

  void operator()(Arguments... arguments) const {
    if (const CUresult result = attempt(arguments...); result != CUDA_SUCCESS) {
      throw DriverError(name_, result);
    }
  }

 private:
  const char* name_;
  CUresult (*function_)(Arguments...);
};

/// The Driver API, loaded at run time.
struct Driver {
  SharedLibrary library{"libcuda.so.1"};
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is declared as a member.
#define PTXSTEP_DECLARE(name) \
  DriverFunction<decltype(::name)> name{library, PTXSTEP_SYMBOL_NAME(name)};
  PTXSTEP_DRIVER_FUNCTIONS(PTXSTEP_DECLARE)
#undef PTXSTEP_DECLARE
  // NOLINTEND(bugprone-macro-parentheses)
  /// Declared by hand, because the headers of CUDA 12.4 lack it.
  DriverFunction<CUresult(CUcontext, CUevent)> record_context_event{library, "cuCtxRecordEvent"};
};

/// Loads the driver without calling cuInit. Throws NoGpuError if there is none.
const Driver& driver();

/// Owns one driver resource.
template <typename Handle>
class Owned {
 public:
  /// `release` is the driver function that frees it, and `extra` are its further arguments.
  template <typename Function, typename... Extra>
  Owned(Handle handle, const Function& release, Extra... extra)
      : handle_(handle),
        release_([&release, handle, extra...] { release.attempt(handle, extra...); }) {}
  Owned(Owned&& other) noexcept
      : handle_(other.handle_), release_(std::exchange(other.release_, {})) {}
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  Owned& operator=(Owned&&) = delete;
  ~Owned() {
    if (release_) {
      release_();
    }
  }

  Handle get() const { return handle_; }

 private:
  Handle handle_;
  std::function<void()> release_;
};

/// Kernels of ptxstep's own, in the context that is current.
class LoadedKernels {
 public:
  explicit LoadedKernels(const char* ptx);
  CUfunction find(const char* name) const;

 private:
  Owned<CUmodule> module_;
};

DeviceInfo describe_gpu(CUdevice device);

/// The finding that a driver error stands for, if it means that a kernel faulted.
std::optional<Finding> fault_from(CUresult result);

Finding hang_after(double seconds);

/// Maps memory at a reserved address, for that GPU to read and write.
Owned<CUdeviceptr> map_memory(CUdeviceptr address, std::uint64_t size,
                              CUmemGenericAllocationHandle memory, CUdevice device);

/// Launches with the shape's attributes. `parameters` give each parameter's offset in `bytes`.
CUresult launch_kernel(CUfunction function, const LaunchShape& shape, ByteSpan bytes,
                       const std::vector<Parameter>& parameters, CUstream stream);

Owned<CUevent> make_event(CUevent_flags flags);
/// Makes a stream that does not synchronise with the legacy default stream.
Owned<CUstream> make_stream();
Owned<void*> allocate_pinned(std::size_t size);
/// Pins existing host memory, so that kernels and copies in any context can use it.
Owned<void*> register_host_memory(MutableByteSpan memory);
/// Where kernels find pinned memory.
CUdeviceptr device_address_of(void* pinned);

}  // namespace ptxstep
