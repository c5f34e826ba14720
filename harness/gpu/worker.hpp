#pragma once

#include <cstdint>
#include <string_view>

namespace ptxstep {

/// `ptxstep` with this as its first argument, and a GPU's number as its second, is a GPU worker.
constexpr std::string_view gpu_worker_argument = "--gpu-worker";
/// The descriptor at which a worker finds its socket.
constexpr int gpu_worker_descriptor = 3;

/// Serves requests on a GPU until the other end hangs up. Kernels never run in ptxstep's own
/// process, because a fault ruins a process's context and only killing the process ends a hang.
[[noreturn]] void serve_as_gpu_worker(int ordinal);

/// Declares that this executable handles `gpu_worker_argument`, so no ptxstep need be searched for.
void use_own_executable_as_gpu_worker();

}  // namespace ptxstep
