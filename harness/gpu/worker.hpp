#pragma once

#include <cstdint>
#include <string_view>

namespace ptxstep {

/// `ptxstep` with this as its first argument, and a GPU's number as its second, is a GPU worker.
constexpr std::string_view gpu_worker_argument = "--gpu-worker";
/// The descriptor at which a worker finds its socket.
constexpr int gpu_worker_descriptor = 3;

/// Carries out requests on a GPU until the other end hangs up. A fault poisons the whole process's
/// context, and only killing the process ends a hang, so kernels never run in ptxstep's own.
[[noreturn]] void serve_as_gpu_worker(int ordinal);

/// Says that this program serves as a worker when asked, so that no other need be looked for.
void use_own_executable_as_gpu_worker();

}  // namespace ptxstep
