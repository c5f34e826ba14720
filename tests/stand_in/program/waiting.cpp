// Programs whose kernels wait for the host, and calls that wait for kernels.

#include <algorithm>
#include <bit>
#include <thread>

#include "gpu.hpp"

namespace scenarios {
namespace {

/// A kernel waits for a flag that the host sets only after another call, which a word names.
const Scenario wait_for_host("wait_for_host", [] {
  open_gpu();
  const CUdeviceptr flag = pinned_memory();
  const CUdeviceptr seen = plain_memory();
  const CUdeviceptr state = plain_memory();
  CUstream stream = new_stream();
  launch("wait_for_flag", stream, flag, seen, 8000);
  if (is_asked("release")) {
    CUcontext again = nullptr;
    must(cuDevicePrimaryCtxRetain(&again, 0));
    must(cuDevicePrimaryCtxRelease(0));
  } else {
    for (int i = 0; i < (is_asked("many_launches") ? 600 : 1); ++i) {
      launch("step", stream, state);
    }
  }
  std::fill_n(std::bit_cast<volatile int*>(flag), warp, 1);
  expect_values(seen, 1, stream);
});

/// The host frees a launch's large input long before that launch faults.
const Scenario free_before_fault("free_before_fault", [] {
  open_gpu();
  const CUdeviceptr zeros = plain_memory(64 << 20);
  launch("wait_and_check", new_stream(), zeros, plain_memory(), 0, plain_memory(), 700);
  cuMemFree(zeros);
  finish_with_fault();
});

/// Each thread has a default stream of its own, though the second may get the first one's id.
const Scenario successive_threads("successive_threads", [] {
  open_gpu();
  const CUdeviceptr zeros = plain_memory();
  const CUdeviceptr out = plain_memory();
  const CUdeviceptr sign = plain_memory();
  const CUdeviceptr state = plain_memory();
  std::thread([&] {
    share_gpu();
    launch("wait_and_check", CU_STREAM_PER_THREAD, zeros, out, 0, sign, 700);
  }).join();
  std::thread([&] {
    share_gpu();
    try_launch("step", CU_STREAM_PER_THREAD, state);
  }).join();
  finish_with_fault();
});

}  // namespace
}  // namespace scenarios
