#pragma once

#include "base/bytes.hpp"
#include "tests/stand_in/driver/state.hpp"

namespace ptxstep::stand_in {

constexpr int device_architecture = 90;
constexpr std::uint64_t device_memory_size = 16 * gib;
constexpr int max_threads_in_block = 1024;
constexpr int usual_shared_limit = 48 * kib;
constexpr int highest_shared_limit = 227 * kib;

/// There is one device.
inline void check_device(CUdevice device) { require(device == 0, CUDA_ERROR_INVALID_DEVICE); }

}  // namespace ptxstep::stand_in
