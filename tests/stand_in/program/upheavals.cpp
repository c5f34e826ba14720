// Things that a program does to its process or its context, between two launches. With "fault", a
// launch faults afterwards, and must still be noticed.

#include <csignal>
#include <cstdlib>

#include <dlfcn.h>
#include <unistd.h>

#include "gpu.hpp"

namespace scenarios {
namespace {

/// The state holds 1.
void step_and_finish(CUdeviceptr state) {
  const CUdeviceptr out = plain_memory();
  launch("step", nullptr, state);
  launch("check", nullptr, state, out, is_asked("fault") ? 2 : never);
  if (is_asked("fault")) {
    finish_with_fault();
  }
  expect_values(out, 2);
}

CUdeviceptr open_and_step() {
  open_gpu();
  const CUdeviceptr state = plain_memory();
  launch("step", nullptr, state);
  return state;
}

/// One child exits, which runs the handlers that it inherited. Another may outlive the program.
const Scenario forking("fork", [] {
  const CUdeviceptr state = open_and_step();
  const pid_t child = ::fork();
  if (child == 0) {
    expect(try_launch("step", nullptr, state) != CUDA_SUCCESS);
    std::exit(0);
  }
  expect_success_of(child);
  if (is_asked("daemon") && ::fork() == 0) {
    ::close(STDOUT_FILENO);
    ::close(STDERR_FILENO);
    await("go");
    announce("released");
    ::_exit(0);
  }
  step_and_finish(state);
});

/// The pauses differ, so that a watcher's thread is met at different points.
const Scenario resetting("reset", [] {
  for (int round = 0; round < 6; ++round) {
    open_and_step();
    sleep_for(round * round * 5);
    must(cuDevicePrimaryCtxReset(0));
  }
  sleep_for(is_asked("idle") ? 1000 : 0);
  step_and_finish(open_and_step());
});

/// As a profiler inside the program does when it has finished.
const Scenario finalizing("finalize", [] {
  const CUdeviceptr state = open_and_step();
  must(cuCtxSynchronize());
  void* cupti = nullptr;
  for (int major = 12; cupti == nullptr && major <= CUDA_VERSION / 1000; ++major) {
    cupti = ::dlopen(("libcupti.so." + std::to_string(major)).c_str(), RTLD_NOW | RTLD_NOLOAD);
  }
  expect(cupti != nullptr && reinterpret_cast<int (*)()>(::dlsym(cupti, "cuptiFinalize"))() == 0);
  step_and_finish(state);
});

/// It is killed while a kernel runs.
const Scenario killed("killed", [] {
  const CUdeviceptr state = open_and_step();
  launch("wait_for_flag", nullptr, plain_memory(), state, 1000);
  ::raise(SIGKILL);
});

/// As a job that saves its work when the scheduler warns it.
const Scenario warned("warned", [] {
  static volatile std::sig_atomic_t was_warned = 0;
  std::signal(SIGUSR1, [](int /*signal*/) { was_warned = 1; });
  const CUdeviceptr state = open_and_step();
  announce("paused");
  for (int waited = 0; was_warned == 0; waited += 5) {
    expect(waited < 20'000);
    sleep_for(5);
  }
  step_and_finish(state);
});

}  // namespace
}  // namespace scenarios
