#pragma once

// What streams and graphs are made of.

#include <optional>
#include <variant>
#include <vector>

#include "base/bytes.hpp"
#include "base/geometry.hpp"
#include "tests/stand_in/driver/state.hpp"

namespace ptxstep::stand_in {

class Context;
struct Function;

struct NoWork {};

struct KernelWork {
  std::shared_ptr<Function> function;
  Dim3 grid;
  Dim3 block;
  unsigned shared_bytes = 0;
  Bytes parameters;
  std::optional<Dim3> cluster;
  bool is_cooperative = false;
};

struct CopyWork {
  CUDA_MEMCPY3D layout{};
  bool is_from_pageable = false;
  bool is_to_pageable = false;
  std::shared_ptr<Bytes> staged;  ///< Holds a pageable source, which the caller may now reuse.
};

struct MemoryOperations {
  std::vector<CUstreamBatchMemOpParams> operations;
};

/// A change to the driver's state that must wait for its turn.
struct Bookkeeping {
  std::function<void()> change;
};

using Work = std::variant<NoWork, KernelWork, CopyWork, CUDA_MEMSET_NODE_PARAMS,
                          CUDA_HOST_NODE_PARAMS, MemoryOperations, Bookkeeping>;

/// These check the arguments, as the driver does at the call.
KernelWork kernel_work(const CUDA_KERNEL_NODE_PARAMS& launch);
CopyWork copy_work(const CUDA_MEMCPY3D& layout);
CUDA_MEMSET_NODE_PARAMS fill_work(const CUDA_MEMSET_NODE_PARAMS& fill);
MemoryOperations memory_operations(std::span<const CUstreamBatchMemOpParams> operations);

/// These run in a stream's thread, and let go of the lock meanwhile. A Refusal is a fault.
void perform(const CopyWork& copy);
void perform(const CUDA_MEMSET_NODE_PARAMS& fill);
void perform(const MemoryOperations& batch, const Context& context);

}  // namespace ptxstep::stand_in
