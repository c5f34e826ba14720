// Several streams and threads at once.

#include <bit>
#include <future>
#include <latch>
#include <thread>

#include "gpu.hpp"

namespace scenarios {
namespace {

/// Two launches are under way when one faults. The words "older" and "newer" name those that would.
const Scenario two_streams("two_streams", [] {
  open_gpu();
  const std::size_t size = is_asked("large") ? 64 << 20 : warp_bytes;
  const CUdeviceptr zeros = plain_memory();
  const std::array outs{plain_memory(size), plain_memory(size)};
  const std::array streams{new_stream(), new_stream()};
  const CUdeviceptr sign = pinned_memory();
  launch("wait_and_check", streams[0], zeros, outs[0], is_asked("older") ? 0 : never, sign, 300);
  // A launch that has not begun is rightly no suspect.
  while (*std::bit_cast<const volatile int*>(sign) == 0) {
    std::this_thread::yield();
  }
  if (is_asked("newer")) {
    launch("check", streams[1], zeros, outs[1], 0);
  } else {
    launch("wait_for_flag", streams[1], zeros, outs[1], 600);
  }
  finish_with_fault();
});

/// A kernel waits for one that is launched after it, by this thread or by another.
const Scenario wait_for_launch("wait_for_launch", [] {
  open_gpu();
  const CUdeviceptr flag = plain_memory();
  const CUdeviceptr seen = plain_memory();
  const std::array streams{new_stream(), new_stream()};
  std::jthread other;
  if (is_asked("thread")) {
    other = std::jthread([&] {
      share_gpu();
      sleep_for(300);
      launch("step", streams[1], flag);
    });
  }
  launch("wait_for_flag", streams[0], flag, seen, 8000);
  if (!is_asked("thread")) {
    launch("step", streams[1], flag);
  }
  expect_values(seen, 1, streams[0]);
});

constexpr int steps_of_each_thread = 20;

/// It goes on until the fault, if there is to be one, so that it is busy then.
void count_in_thread(CUstream stream, CUdeviceptr state) {
  share_gpu();
  CUresult result = CUDA_SUCCESS;
  for (int i = 0; result == CUDA_SUCCESS && (i < steps_of_each_thread || is_asked("fault")); ++i) {
    CUdeviceptr scratch = 0;
    result = try_launch("step", stream, state);
    if (result == CUDA_SUCCESS && i >= steps_of_each_thread) {
      result = cuStreamSynchronize(stream);
    }
    if (i % 4 == 0 && cuMemAlloc(&scratch, warp_bytes) == CUDA_SUCCESS) {
      cuMemFree(scratch);
    }
    // The driver's locks are not fair, so threads that never rest starve the others.
    sleep_for(i < steps_of_each_thread ? 0 : 5);
  }
  expect_result(result, is_asked("fault") ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS);
}

const Scenario threads("threads", [] {
  open_gpu();
  const std::array<CUstream, 4> streams{nullptr, CU_STREAM_PER_THREAD, new_stream(), new_stream()};
  const std::array states{plain_memory(), plain_memory(), pinned_memory(), pooled_memory()};
  const CUdeviceptr own_state = plain_memory();
  const CUdeviceptr out = plain_memory();
  CUstream own_stream = new_stream();
  {
    // Driver 580 livelocks when a thread exits while others are calling it or exiting.
    std::latch finished(streams.size());
    std::array<std::promise<void>, streams.size()> may_exit;
    std::array<std::thread, streams.size()> counters;
    for (std::size_t i = 0; i < streams.size(); ++i) {
      counters[i] = std::thread([&, i, turn = may_exit[i].get_future()] {
        count_in_thread(streams[i], states[i]);
        finished.count_down();
        turn.wait();
      });
    }
    for (int i = 0; i < steps_of_each_thread; ++i) {
      launch("step", own_stream, own_state);
      sleep_for(1);
    }
    if (is_asked("pause")) {
      announce("paused");
      await("go");
    }
    launch("check", own_stream, own_state, out, is_asked("fault") ? steps_of_each_thread : never);
    finished.wait();
    if (is_asked("fault")) {
      finish_with_fault();
    }
    for (std::size_t i = 0; i < streams.size(); ++i) {
      may_exit[i].set_value();
      counters[i].join();
    }
  }
  must(cuCtxSynchronize());
  expect_values(out, steps_of_each_thread);
  for (const CUdeviceptr state : states) {
    expect_values(state, steps_of_each_thread);
  }
});

}  // namespace
}  // namespace scenarios
