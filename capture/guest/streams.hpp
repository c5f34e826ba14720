#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <tuple>

#include "capture/guest/own_calls.hpp"

namespace ptxstep {

/// One of the program's contexts. A green context counts as the primary one that it is a part of,
/// since the two share their memory, their code and their faults. It is never destroyed.
struct GpuContext {
  CUcontext handle = nullptr;
  CUdevice device = 0;
  DeviceInfo info;
  bool reaches_pageable_memory = false;
  /// The program's limit on each thread's stack, or 0 if it is the default.
  std::atomic<std::uint32_t> stack_bytes = 0;
  std::atomic<bool> has_launched = false;
  std::atomic<bool> is_gone = false;
};

struct GpuStream {
  CUstream handle = nullptr;
  GpuContext* context = nullptr;
  /// The context under which the handle names this stream. Null if it does so under any.
  CUcontext naming_context = nullptr;
  bool is_blocking = false;  ///< It and the legacy stream wait for each other.
  std::atomic<bool> is_gone = false;

  bool is_legacy() const { return handle == CU_STREAM_LEGACY; }
  /// Only its own thread can name such a stream.
  bool is_per_thread() const { return handle == CU_STREAM_PER_THREAD; }
  /// Whether a call under that context means this stream. It must not be a thread's own.
  bool is_named_by(CUstream given, CUcontext current) const {
    return handle == (given == nullptr ? CU_STREAM_LEGACY : given) && !is_gone &&
           (naming_context == nullptr || naming_context == current);
  }
  /// Whether work that is put in this stream waits for what `other` holds already.
  bool follows(const GpuStream& other) const {
    return this == &other || (context == other.context && is_blocking && other.is_blocking &&
                              (is_legacy() || other.is_legacy()));
  }
};

/// The program's contexts and streams. Safe from any thread.
class Streams {
 public:
  /// `current` is this thread's context. Throws DriverError if the handle is not a stream's.
  std::shared_ptr<GpuStream> find(CUstream handle, CUcontext current);
  GpuContext& context_of(CUcontext handle);

  /// Null if nothing has been done in it.
  const GpuContext* known(CUcontext handle);
  void retain_primary(CUdevice device, CUcontext handle);
  /// Returns the context if this ends it, and else null.
  CUcontext release_primary(CUdevice device, bool is_reset);

  void refresh_stack_limit(CUcontext current);
  void remove_stream(CUstream handle);
  /// Returns it, if it was known.
  GpuContext* remove_context(CUcontext handle);

  void count_captures(int change);
  /// Querying a whole context or its legacy stream would spoil a capture.
  bool has_captures() const { return captures_ != 0; }

  /// While this is held, no stream or context goes and no capture begins. It lets the guest use a
  /// stream that the program's current call does not name.
  std::shared_lock<std::shared_mutex> pin() { return std::shared_lock(lifetimes_); }

 private:
  /// The last is the thread, for a stream that is a thread's own.
  using Key = std::tuple<CUstream, CUcontext, std::uint64_t>;

  GpuContext& owner_of(CUstream handle);

  std::mutex mutex_;
  std::shared_mutex lifetimes_;
  std::map<Key, std::shared_ptr<GpuStream>> streams_;
  std::map<CUcontext, GpuContext*> contexts_;
  std::map<CUdevice, std::pair<CUcontext, int>> primaries_;  ///< With the program's references.
  std::vector<std::unique_ptr<GpuContext>> all_contexts_;
  std::atomic<int> captures_ = 0;
};

}  // namespace ptxstep
