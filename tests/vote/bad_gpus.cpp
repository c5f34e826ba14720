// A libcuda.so.1 that turns the stand-in driver's one GPU into several, of which some are faulty.
// It defines only the calls that it changes, and the loader finds the rest in the stand-in. It is
// also the libnvidia-ml.so.1 that knows their serial numbers.
//
// GPUS has a word for each GPU:
//   good
//   subtracts  SM 5 subtracts where the kernel adds.
//   flips      Bit 9 of the output's element 7 flips after the third launch.
//   strays     The first word of the input's second page flips after the third launch.
//   faults     The third launch has an illegal address.
//   stalls     The third launch never ends.
//   dies       Making a context fails.
//   broken     The driver fails as it starts, for all the GPUs.
//   small      It has no memory to spare.
//   other      It is another model, which always subtracts.

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <string>
#include <vector>

#include <cuda.h>
#include <dlfcn.h>
#include <unistd.h>

#define SPELL(name) #name
#define STAND_IN(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, SPELL(name)))

namespace {

int chosen = 0;
int launches = 0;

std::vector<std::string> gpus() {
  std::istringstream text(std::getenv("GPUS"));
  std::vector<std::string> words;
  for (std::string word; text >> word;) {
    words.push_back(word);
  }
  return words;
}

bool is(const char* kind) { return gpus().at(chosen) == kind; }

/// Of the adds, only the kernel's has a rounding mode, and it writes a register of its own.
std::string miscompiled(std::string ptx) {
  const std::string add = "add.rn.f32";
  const size_t start = ptx.find(add);
  if (start == std::string::npos || !(is("subtracts") || is("other"))) {
    return ptx;
  }
  const size_t end = ptx.find(';', start) + 1;
  const std::string operands = ptx.substr(start + add.size(), end - start - add.size());
  const std::string test = is("other") ? "setp.ge.u32 %bad, %sm, 0;" : "setp.eq.u32 %bad, %sm, 5;";
  return ptx.insert(end, "{ .reg .b32 %sm; .reg .pred %bad; mov.u32 %sm, %smid;" + test +
                             "@%bad sub.rn.f32" + operands + "}");
}

void flip(CUdeviceptr address, unsigned mask) {
  unsigned word = 0;
  STAND_IN(cuCtxSynchronize)();
  STAND_IN(cuMemcpyDtoH)(&word, address, sizeof(word));
  word ^= mask;
  STAND_IN(cuMemcpyHtoD)(address, &word, sizeof(word));
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): cuda.h abbreviates them.
extern "C" {

CUresult cuInit(unsigned flags) {
  return std::strstr(std::getenv("GPUS"), "broken") != nullptr ? CUDA_ERROR_UNKNOWN
                                                               : STAND_IN(cuInit)(flags);
}

CUresult cuDeviceGetCount(int* count) {
  *count = static_cast<int>(gpus().size());
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  chosen = ordinal;
  return STAND_IN(cuDeviceGet)(device, 0);
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice /*device*/) {
  std::memset(uuid, 0xA0 + chosen, sizeof(*uuid));
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char* text, int size, CUdevice /*device*/) {
  std::snprintf(text, size, "0000:%02d:00.0", chosen);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* text, int size, CUdevice /*device*/) {
  std::snprintf(text, size, is("other") ? "Other GPU" : "Stand-in GPU");
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return is("dies") ? CUDA_ERROR_ECC_UNCORRECTABLE
                    : STAND_IN(cuDevicePrimaryCtxRetain)(context, device);
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  return is("small") ? CUDA_ERROR_OUT_OF_MEMORY : STAND_IN(cuMemAlloc)(address, size);
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return STAND_IN(cuModuleLoadData)(module, miscompiled(static_cast<const char*>(image)).c_str());
}

/// ptxstep launches its own kernels with cuLaunchKernel.
CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments,
                          void** extra) {
  const CUresult result = STAND_IN(cuLaunchKernelEx)(config, function, arguments, extra);
  if (++launches != 3) {
    return result;
  }
  if (is("flips")) {
    flip(*static_cast<CUdeviceptr*>(arguments[0]) + 7 * sizeof(float), 1U << 9);
  } else if (is("strays")) {
    flip(*static_cast<CUdeviceptr*>(arguments[1]) + 65536, 1);
  } else if (is("stalls")) {
    pause();
  }
  return is("faults") ? CUDA_ERROR_ILLEGAL_ADDRESS : result;
}

// NOLINTBEGIN(readability-identifier-naming): the names are NVML's.
int nvmlInit_v2() { return 0; }
int nvmlShutdown() { return 0; }

int nvmlDeviceGetHandleByUUID(const char* uuid, const void** device) {
  *device = uuid;
  return 0;
}

int nvmlDeviceGetSerial(const char* uuid, char* serial, unsigned size) {
  std::snprintf(serial, size, "13200%c", uuid[5]);
  return 0;
}
// NOLINTEND(readability-identifier-naming)
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
