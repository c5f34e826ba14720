// The calls that queue kernels and host functions.

#include "tests/stand_in/driver/device.hpp"
#include "tests/stand_in/driver/entry.hpp"
#include "tests/stand_in/driver/modules.hpp"
#include "tests/stand_in/driver/streams.hpp"

namespace ptxstep::stand_in {
namespace {

ByteSpan packed_arguments_in(void** extra) {
  const std::byte* start = nullptr;
  std::size_t size = 0;
  for (; extra != nullptr && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) {
      start = static_cast<const std::byte*>(extra[1]);
    } else {
      size = *static_cast<const std::size_t*>(extra[1]);
    }
  }
  return {start, size};
}

Bytes parameter_bytes_of(const ptx::KernelInfo& kernel, void** arguments, void** extra) {
  const ByteSpan packed = packed_arguments_in(extra);
  Bytes bytes;
  for (const ptx::ParameterInfo& parameter : kernel.parameters) {
    require(arguments != nullptr || fits_within(parameter.offset, parameter.size, packed.size()));
    bytes.resize(parameter.offset + parameter.size);
    std::memcpy(&bytes[parameter.offset], arguments ? *arguments++ : &packed[parameter.offset],
                parameter.size);
  }
  return bytes;
}

template <typename Call, typename Shape>
KernelWork kernel_work_in(const Call& call, const Shape& shape) {
  stream_named(shape.hStream);
  return kernel_work({call.f, shape.gridDimX, shape.gridDimY, shape.gridDimZ, shape.blockDimX,
                      shape.blockDimY, shape.blockDimZ, shape.sharedMemBytes, call.kernelParams,
                      call.extra});
}

}  // namespace

KernelWork kernel_work(const CUDA_KERNEL_NODE_PARAMS& launch) {
  const auto function = the<Functions>().at(launch.func);
  KernelWork work{function,
                  {launch.gridDimX, launch.gridDimY, launch.gridDimZ},
                  {launch.blockDimX, launch.blockDimY, launch.blockDimZ},
                  launch.sharedMemBytes,
                  parameter_bytes_of(function->info, launch.kernelParams, launch.extra)};
  auto& limits = function->attributes;
  require(
      work.grid.volume() != 0 && work.block.volume() != 0 &&
      std::cmp_less_equal(work.block.volume(), limits[CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK]) &&
      std::cmp_less_equal(work.shared_bytes,
                          limits[CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES]));
  return work;
}

STREAM_FUNCTION(cuLaunchKernel, 11) { submit(call.hStream, kernel_work_in(call, call)); }

STREAM_FUNCTION(cuLaunchKernelEx, 4) {
  require(call.config != nullptr);
  KernelWork work = kernel_work_in(call, *call.config);
  for (const CUlaunchAttribute& each : std::span(call.config->attrs, call.config->numAttrs)) {
    if (each.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
      work.cluster = {each.value.clusterDim.x, each.value.clusterDim.y, each.value.clusterDim.z};
    } else if (each.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) {
      work.is_cooperative = each.value.cooperative != 0;
    }
  }
  submit(call.config->hStream, std::move(work));
}

STREAM_FUNCTION(cuLaunchHostFunc, 3) {
  require(call.fn != nullptr);
  submit(call.hStream, CUDA_HOST_NODE_PARAMS{call.fn, call.userData});
}

}  // namespace ptxstep::stand_in
