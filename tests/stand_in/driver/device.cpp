#include "tests/stand_in/driver/device.hpp"

#include <cstdio>

#include "ptx/exec/program/gpu_model.hpp"
#include "ptx/exec/program/op.hpp"
#include "tests/stand_in/driver/entry.hpp"

namespace ptxstep::stand_in {
namespace {

int device_attribute(CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return device_architecture / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return device_architecture % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return static_cast<int>(ptx::nearest_gpu_model(ptx::measured_architecture).multiprocessors);
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
      return ptx::warp_size;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return max_threads_in_block;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
      return usual_shared_limit;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return highest_shared_limit;
    case CU_DEVICE_ATTRIBUTE_MEMPOOL_SUPPORTED_HANDLE_TYPES:
      return CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS:
    case CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS:
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
      return 1;
    default:
      require(attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX);
      return 0;
  }
}

}  // namespace

DRIVER_FUNCTION(cuDeviceGetCount, 1) { *call.count = 1; }

DRIVER_FUNCTION(cuDeviceGet, 2) {
  check_device(call.ordinal);
  *call.device = 0;
}

DRIVER_FUNCTION(cuDeviceGetName, 3) {
  check_device(call.dev);
  std::snprintf(call.name, call.len, "Stand-in GPU");
}

DRIVER_FUNCTION(cuDeviceGetUuid_v2, 2) {
  check_device(call.dev);
  *call.uuid = {"stand-in device"};
}

DRIVER_FUNCTION(cuDeviceTotalMem, 2) {
  check_device(call.dev);
  *call.bytes = device_memory_size;
}

DRIVER_FUNCTION(cuDeviceGetAttribute, 3) {
  check_device(call.dev);
  *call.pi = device_attribute(call.attrib);
}

}  // namespace ptxstep::stand_in
