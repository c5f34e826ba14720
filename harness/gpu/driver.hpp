#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>

#include <cuda.h>

#include "base/finding.hpp"
#include "harness/device.hpp"
#include "harness/toolkit/shared_library.hpp"

/// Every Driver API function that ptxstep calls.
// clang-format off
#define PTXSTEP_DRIVER_FUNCTIONS(X) \
  X(cuCtxGetCurrent) X(cuCtxGetDevice) X(cuCtxGetLimit) X(cuCtxPopCurrent) X(cuCtxPushCurrent) \
  X(cuCtxSetCurrent) X(cuCtxSetLimit) X(cuCtxSynchronize) X(cuDeviceGet) X(cuDeviceGetAttribute) \
  X(cuDeviceGetCount) X(cuDeviceGetName) X(cuDevicePrimaryCtxRetain) X(cuDriverGetVersion) \
  X(cuEventCreate) X(cuEventDestroy) X(cuEventElapsedTime) X(cuEventQuery) X(cuEventRecord) \
  X(cuEventSynchronize) X(cuFuncGetModule) X(cuFuncGetName) X(cuFuncGetParamInfo) \
  X(cuFuncSetAttribute) X(cuGetErrorName) X(cuGetErrorString) X(cuGraphChildGraphNodeGetGraph) \
  X(cuGraphGetEdges_v2) X(cuGraphGetNodes) X(cuGraphKernelNodeGetAttribute) \
  X(cuGraphKernelNodeGetParams) X(cuGraphMemcpyNodeGetParams) X(cuGraphMemsetNodeGetParams) \
  X(cuGraphNodeGetType) X(cuInit) X(cuKernelGetFunction) X(cuKernelGetLibrary) X(cuKernelGetName) \
  X(cuLaunchKernel) X(cuLaunchKernelEx) X(cuLinkAddData) X(cuLinkComplete) X(cuLinkCreate) \
  X(cuLinkDestroy) X(cuMemAddressFree) X(cuMemAddressReserve) X(cuMemAllocHost) X(cuMemCreate) \
  X(cuMemExportToShareableHandle) X(cuMemFreeHost) X(cuMemGetAccess) X(cuMemGetAddressRange) \
  X(cuMemGetAllocationGranularity) X(cuMemGetInfo) X(cuMemImportFromShareableHandle) X(cuMemMap) \
  X(cuMemRelease) X(cuMemRetainAllocationHandle) X(cuMemSetAccess) X(cuMemUnmap) X(cuMemcpyAsync) \
  X(cuMemcpyDtoH) X(cuMemcpyHtoD) X(cuMemsetD8) X(cuModuleGetFunction) X(cuModuleGetGlobal) \
  X(cuModuleLoadData) X(cuModuleUnload) X(cuPointerGetAttributes) X(cuStreamCreate) \
  X(cuStreamDestroy) X(cuStreamGetCtx) X(cuStreamIsCapturing) X(cuStreamQuery) \
  X(cuStreamSynchronize) X(cuStreamWaitEvent) X(cuThreadExchangeStreamCaptureMode)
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

/// Null if the driver is too old to have it.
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

  /// For calls whose failure is an answer.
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
};

/// Throws NoGpuError if there is no driver. It does not initialise it.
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

DeviceInfo describe_gpu(CUdevice device);

/// The finding that a driver error stands for, if it means that a kernel faulted.
std::optional<Finding> fault_from(CUresult result);

Finding hang_after(double seconds);

/// Maps memory at a reserved address, for that GPU to read and write.
Owned<CUdeviceptr> map_memory(CUdeviceptr address, std::uint64_t size,
                              CUmemGenericAllocationHandle memory, CUdevice device);

/// Launches with the shape's attributes. `parameters` say where each lies in `bytes`.
CUresult launch_kernel(CUfunction function, const LaunchShape& shape, ByteSpan bytes,
                       const std::vector<Parameter>& parameters, CUstream stream);

Owned<CUevent> make_event(CUevent_flags flags);
Owned<void*> allocate_pinned(std::size_t size);

}  // namespace ptxstep
