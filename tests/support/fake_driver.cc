// A libcuda.so.1 whose device memory is the host's, to run a reproducer's host code with no GPU. It
// knows the kernels of test_export_cuda.py. FAKE_GPU names a way for it to misbehave.

#include <cstdlib>
#include <cstring>
#include <string_view>

#include <cuda.h>
#include <sys/mman.h>

namespace {

struct Settings {
  float factor;
  int count;
  float* values;
};

int counter = 0;
long operation = 0x1234;  // Where this loader put a function.
CUresult pending = CUDA_SUCCESS;

bool misbehaves(std::string_view how) {
  const char* asked = std::getenv("FAKE_GPU");
  return asked != nullptr && how == asked;
}

void* host(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

void note_addresses(void** arguments) {
  void** table = *static_cast<void***>(arguments[0]);
  table[0] = *static_cast<float**>(arguments[1]) + 1;
  table[1] = &counter;
  counter = 5;
}

void scale(void** arguments) {
  const auto settings = *static_cast<Settings*>(arguments[0]);
  void** table = *static_cast<void***>(arguments[1]);
  for (int i = 0; i < settings.count + misbehaves("overrun"); ++i) {
    settings.values[i] *= settings.factor;
  }
  *static_cast<float*>(table[0]) += misbehaves("differ") ? 2 : 1;
  *static_cast<int*>(table[1]) += operation == 0x1234 ? 1 : 100;
  pending = misbehaves("fault")  ? CUDA_ERROR_ILLEGAL_ADDRESS
            : misbehaves("hang") ? CUDA_ERROR_NOT_READY
                                 : CUDA_SUCCESS;
}

}  // namespace

#define SUCCEEDS(function, parameters, ...) \
  CUresult function parameters {            \
    __VA_ARGS__;                            \
    return CUDA_SUCCESS;                    \
  }

using Handle = CUmemGenericAllocationHandle;
using Flags = unsigned long long;

SUCCEEDS(cuInit, (unsigned))
SUCCEEDS(cuDeviceGet, (CUdevice*, int))
SUCCEEDS(cuDeviceGetName, (char* name, int, CUdevice), std::strcpy(name, "a fake"))
SUCCEEDS(cuDevicePrimaryCtxRetain, (CUcontext*, CUdevice))
SUCCEEDS(cuCtxSetCurrent, (CUcontext))
SUCCEEDS(cuGetErrorName, (CUresult, const char** name), *name = "an error")
SUCCEEDS(cuFuncSetAttribute, (CUfunction, CUfunction_attribute, int))
SUCCEEDS(cuModuleLoadDataEx, (CUmodule*, const void*, unsigned, CUjit_option*, void**))
SUCCEEDS(cuMemGetAllocationGranularity,
         (size_t* size, const CUmemAllocationProp*, CUmemAllocationGranularity_flags),
         *size = 2 << 20)
SUCCEEDS(cuMemCreate, (Handle*, size_t, const CUmemAllocationProp*, Flags))
SUCCEEDS(cuMemRelease, (Handle))
SUCCEEDS(cuMemSetAccess, (CUdeviceptr, size_t, const CUmemAccessDesc*, size_t))
SUCCEEDS(cuMemMap, (CUdeviceptr at, size_t size, size_t, Handle, Flags),
         mprotect(host(at), size, PROT_READ | PROT_WRITE))
SUCCEEDS(cuMemUnmap, (CUdeviceptr at, size_t size), mprotect(host(at), size, PROT_NONE))
SUCCEEDS(cuMemAlloc, (CUdeviceptr * at, size_t size), *at = CUdeviceptr(std::malloc(size)))
SUCCEEDS(cuMemFree, (CUdeviceptr at), std::free(host(at)))
SUCCEEDS(cuMemsetD8, (CUdeviceptr at, unsigned char byte, size_t size),
         std::memset(host(at), byte, size))
SUCCEEDS(cuMemcpyHtoD, (CUdeviceptr to, const void* from, size_t size),
         std::memcpy(host(to), from, size))
SUCCEEDS(cuMemcpyDtoH, (void* to, CUdeviceptr from, size_t size), std::memcpy(to, host(from), size))

CUresult cuStreamQuery(CUstream) { return pending; }
CUresult cuStreamSynchronize(CUstream) { return pending; }
CUresult cuCtxSynchronize() { return pending; }
CUresult cuModuleLoadData(CUmodule*, const void*) { return CUDA_ERROR_NO_BINARY_FOR_GPU; }

CUresult cuMemAddressReserve(CUdeviceptr* given, size_t size, size_t, CUdeviceptr hint, Flags) {
  const bool is_taken =
      misbehaves("always taken") || (misbehaves("taken once") && !std::getenv("REPRODUCE_ATTEMPT"));
  *given = CUdeviceptr(
      mmap(is_taken ? nullptr : host(hint), size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  return CUDA_SUCCESS;
}

CUresult cuModuleGetGlobal(CUdeviceptr* at, size_t* size, CUmodule, const char* name) {
  const bool is_counter = std::strcmp(name, "counter") == 0;
  *at = is_counter ? CUdeviceptr(&counter) : CUdeviceptr(&operation);
  *size = is_counter ? sizeof counter : sizeof operation;
  return is_counter || std::strcmp(name, "operation") == 0 ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char* name) {
  *function =
      reinterpret_cast<CUfunction>(std::strstr(name, "note_addresses") ? note_addresses : scale);
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig*, CUfunction function, void** arguments, void**) {
  reinterpret_cast<void (*)(void**)>(function)(arguments);
  return CUDA_SUCCESS;
}
