#pragma once

// The CUDA driver. It is loaded at run time, so that this builds and says what is wrong without
// one.

#include <stdexcept>
#include <string>

#include <cuda.h>
#include <dlfcn.h>

/// cuda.h renames some functions, as cuMemAlloc to cuMemAlloc_v2, before they are quoted here.
#define DRIVER_QUOTE(name) #name
#define DRIVER(function) \
  reinterpret_cast<decltype(&function)>(driver_symbol(DRIVER_QUOTE(function)))
/// Calls a driver function, and throws if it fails.
#define CHECKED(function, ...) check(DRIVER(function)(__VA_ARGS__), #function)

inline void* driver_symbol(const char* name) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) {
    throw std::runtime_error("there is no NVIDIA driver: libcuda.so.1 does not load");
  }
  void* const symbol = dlsym(library, name);
  if (symbol == nullptr) {
    throw std::runtime_error(std::string("the NVIDIA driver is too old: it lacks ") + name);
  }
  return symbol;
}

inline std::string error_name(CUresult result) {
  const char* name = nullptr;
  DRIVER(cuGetErrorName)(result, &name);
  return name != nullptr ? name : "error " + std::to_string(result);
}

inline void check(CUresult result, const char* call) {
  if (result != CUDA_SUCCESS) {
    throw std::runtime_error(std::string(call) + " failed with " + error_name(result));
  }
}

/// The kind of fault that a result stands for, or null if it is not a kernel's doing.
inline const char* fault_kind(CUresult result) {
  switch (result) {
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
      return "out-of-bounds";
    case CUDA_ERROR_MISALIGNED_ADDRESS:
      return "misaligned";
    case CUDA_ERROR_ASSERT:
      return "assert";
    case CUDA_ERROR_LAUNCH_TIMEOUT:
      return "hang";
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
      return "trap";
    default:
      return nullptr;
  }
}
