// A state is counted up by many launches, and one launch checks it. The words of the command line
// say where the state is, how large things are, whether the check faults, and what happens then.

#include <cstdio>
#include <cstdlib>

#include <unistd.h>

#include "gpu.hpp"

namespace scenarios {
namespace {

std::size_t buffer_size() { return is_asked("large") ? 64 << 20 : warp_bytes; }
int step_count() { return is_asked("large") || is_asked("variable") ? 5000 : 3; }

CUdeviceptr new_state() {
  const std::size_t size = buffer_size();
  if (is_asked("variable")) {
    return address_of_variable();
  }
  if (is_asked("managed")) {
    return managed_memory();
  }
  if (is_asked("mapped")) {
    return mapped_memory(size);
  }
  if (is_asked("pinned")) {
    return pinned_memory(size);
  }
  if (is_asked("registered")) {
    return registered_memory(size);
  }
  if (is_asked("own_pool")) {
    return pooled_memory(size, new_pool(CU_MEM_HANDLE_TYPE_NONE));
  }
  return is_asked("pool") || is_asked("freed") ? pooled_memory(size) : plain_memory(size);
}

CUresult try_step(CUstream stream, CUdeviceptr state) {
  return is_asked("variable") ? try_launch("step_variable", stream)
                              : try_launch("step", stream, state);
}

void launch_check(CUstream stream, CUdeviceptr state, CUdeviceptr table, CUdeviceptr out, int bad) {
  if (is_asked("variable")) {
    launch("check_variable", stream, out, bad);
  } else if (is_asked("stored")) {
    launch("check_through", stream, table, out, bad);
  } else {
    launch(is_asked("overwrite") ? "step_and_check" : "check", stream, state, out, bad);
  }
}

[[noreturn]] void end_on_error(CUresult result) {
  expect_result(result, CUDA_ERROR_ILLEGAL_ADDRESS);
  if (is_asked("abort")) {
    std::abort();
  }
  if (is_asked("_exit")) {
    ::_exit(status_after_fault);
  }
  std::exit(status_after_fault);
}

/// Any call may be the first to hear of the fault.
void unless_failed(CUresult result) {
  if (result != CUDA_SUCCESS) {
    end_on_error(result);
  }
}

CUresult poll_until_done(CUstream stream) {
  CUresult result = CUDA_ERROR_NOT_READY;
  while (result == CUDA_ERROR_NOT_READY) {
    result = cuStreamQuery(stream);
  }
  return result;
}

const Scenario count("count", [] {
  open_gpu();
  CUstream stream = is_asked("legacy") ? nullptr : new_stream();
  const CUdeviceptr state = new_state();
  const CUdeviceptr out = plain_memory(buffer_size());
  const CUdeviceptr table = plain_memory(warp * sizeof(CUdeviceptr));
  if (is_asked("stored")) {
    launch("store_pointer", stream, table, state);
  }
  for (int i = 0; i < step_count(); ++i) {
    must(try_step(stream, state));
  }
  if (is_asked("pause")) {
    // A kernel's first launch needs the supervisor, which the test may stop meanwhile.
    launch_check(stream, state, table, out, never);
    must(cuStreamSynchronize(stream));
    announce("paused");
    await("go");
  }
  launch_check(stream, state, table, out, is_asked("fault") ? step_count() : never);
  if (is_asked("unwaited")) {
    return;
  }
  // Neither the blame nor the snapshot may take anything from what comes after.
  unless_failed(try_step(stream, state));
  if (is_asked("freed")) {
    unless_failed(cuMemFreeAsync(state, stream));
    CUdeviceptr next = 0;
    unless_failed(cuMemAllocAsync(&next, buffer_size(), stream));
    unless_failed(cuMemsetD8Async(next, 0xFF, buffer_size(), stream));
  }
  unless_failed(is_asked("poll") ? poll_until_done(stream) : cuStreamSynchronize(stream));
  expect(!is_asked("fault"));
  expect_values(out, step_count());
  std::printf("counted to %d\n", step_count());
});

}  // namespace
}  // namespace scenarios
