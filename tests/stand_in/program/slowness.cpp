// Work that takes long. Only some of it is a hang.

#include "gpu.hpp"

namespace scenarios {
namespace {

constexpr int long_wait = 1500;

/// The kernel gives up by itself, long after it should have been taken for hung.
const Scenario hang("hang", [] {
  open_gpu();
  const CUdeviceptr flag = plain_memory();
  const CUdeviceptr out = plain_memory(is_asked("large") ? 64 << 20 : warp_bytes);
  launch("step", nullptr, out);
  launch("wait_for_flag", nullptr, flag, out, 9000);
  launch("step", nullptr, out);
  expect_values(out, 1);
});

/// Each is quick, but the last is queued for longer than any may run.
const Scenario long_queue("long_queue", [] {
  open_gpu();
  const CUdeviceptr flag = plain_memory();
  const CUdeviceptr out = plain_memory();
  for (int i = 0; i < 30; ++i) {
    launch("wait_for_flag", nullptr, flag, out, long_wait / 30);
  }
  expect_values(out, 0);
});

const Scenario slow_host_function("slow_host_function", [] {
  open_gpu();
  const CUdeviceptr state = plain_memory();
  CUstream stream = new_stream();
  launch("step", stream, state);
  must(cuLaunchHostFunc(stream, [](void* /*data*/) { sleep_for(long_wait); }, nullptr));
  launch("step", stream, state);
  expect_values(state, 2, stream);
});

const Scenario slow_collective("slow_collective", [] {
  open_gpu();
  const CUdeviceptr flag = plain_memory();
  const CUdeviceptr out = plain_memory();
  launch("ncclDevKernel_AllReduce", nullptr, flag, out, long_wait);
  launch("step", nullptr, out);
  expect_values(out, 1);
});

const Scenario slow_peer("slow_peer", [] {
  open_gpu();
  const CUdeviceptr flag = plain_memory();
  save_handle(flag, "flag");
  const int waiter = start_process(command_for("wait_for_peer"));
  await("waiting");
  sleep_for(long_wait);
  launch("step", nullptr, flag);
  expect_success_of(waiter);
});

const Scenario wait_for_peer("wait_for_peer", [] {
  open_gpu();
  const CUdeviceptr flag = open_saved_handle("flag");
  const CUdeviceptr seen = plain_memory();
  launch("wait_for_flag", nullptr, flag, seen, 9000);
  announce("waiting");
  expect_values(seen, 1);
});

}  // namespace
}  // namespace scenarios
