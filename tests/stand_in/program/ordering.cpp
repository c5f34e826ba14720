// Two launches on one buffer, with each of the ways to order them.

#include "gpu.hpp"

namespace scenarios {
namespace {

void launch_programmatic_step(CUstream stream, CUdeviceptr state) {
  CUlaunchAttribute attribute{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  attribute.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig configuration{1, 1, 1, warp, 1, 1, 0, stream, &attribute, 1};
  std::array<void*, 1> arguments{&state};
  must(cuLaunchKernelEx(&configuration, kernel_named("step"), arguments.data(), nullptr));
}

const Scenario stream_order("stream_order", [] {
  open_gpu();
  const CUdeviceptr state = plain_memory();
  const CUdeviceptr other = plain_memory();
  CUstream first = new_stream(is_asked("blocking") ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING);
  CUstream second = is_asked("legacy") ? nullptr : new_stream();
  CUstream between = new_stream();
  CUevent event = nullptr;
  must(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  if (is_asked("too_early")) {
    must(cuEventRecord(event, first));
  }
  launch("step", first, state);
  if (is_asked("record")) {
    must(cuEventRecord(event, first));
  }
  if (is_asked("relayed")) {
    must(cuStreamWaitEvent(between, event, 0));
    must(cuEventRecord(event, between));
  }
  if (is_asked("stream_waits")) {
    must(cuStreamWaitEvent(second, event, 0));
  } else if (is_asked("host_waits")) {
    must(cuEventSynchronize(event));
  } else if (is_asked("host_polls")) {
    while (cuStreamQuery(first) == CUDA_ERROR_NOT_READY) {
    }
  } else if (is_asked("wrong_stream")) {
    must(cuStreamSynchronize(between));
  } else if (is_asked("context")) {
    must(cuCtxSynchronize());
  } else if (is_asked("download")) {
    int value = 0;
    must(cuMemcpyDtoHAsync(&value, other, sizeof value, first));
  } else if (is_asked("memset")) {
    must(cuMemsetD8Async(other, 0, 1, first));
  }
  if (is_asked("programmatic")) {
    launch_programmatic_step(first, state);
  } else {
    launch("step", second, state);
  }
  must(cuCtxSynchronize());
});

}  // namespace
}  // namespace scenarios
