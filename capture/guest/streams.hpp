#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <tuple>

#include "capture/guest/own_calls.hpp"

namespace ptxstep {

/// One of the program's contexts. A green context counts as its primary context, since the two
/// share memory, code and faults. This object is never destroyed.
struct GpuContext {
  CUcontext handle = nullptr;
  CUdevice device = 0;
  DeviceInfo info;
  bool reaches_pageable_memory = false;
  /// The program's limit on each thread's stack, or 0 if it is the default.
  std::atomic<std::uint32_t> stack_bytes = 0;
  std::atomic<std::uint64_t> heap_bytes = 0;  ///< The size of the heap of the device's malloc.
  std::atomic<bool> has_launched = false;
  std::atomic<bool> is_gone = false;
};

struct GpuStream {
  CUstream handle = nullptr;
  std::uint64_t number = 0;  ///< From 1, and never reused.
  GpuContext* context = nullptr;
  /// The context in which the handle means this stream, or null if it does so in every context.
  CUcontext naming_context = nullptr;
  bool is_blocking = false;  ///< Whether it synchronises with the legacy default stream.
  std::atomic<bool> is_gone = false;

  bool is_legacy() const { return handle == CU_STREAM_LEGACY; }
  /// Only its own thread can name such a stream.
  bool is_per_thread() const { return handle == CU_STREAM_PER_THREAD; }
  /// Whether `given` means this stream in the context `current`. Not valid for a per-thread stream.
  bool is_named_by(CUstream given, CUcontext current) const {
    return handle == (given == nullptr ? CU_STREAM_LEGACY : given) && !is_gone &&
           (naming_context == nullptr || naming_context == current);
  }
  /// Whether new work in this stream waits for the work that is already in `other`.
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
  /// The same for a stream that is being captured. Asking for its flags would invalidate the
  /// capture, so this makes a new object each time, in the current context.
  std::shared_ptr<GpuStream> find_captured(CUstream handle, CUcontext current);
  GpuContext& context_of(CUcontext handle);

  /// Returns null if the guest has not seen the context used.
  const GpuContext* known(CUcontext handle);
  void retain_primary(CUdevice device, CUcontext handle);
  /// Returns the primary context if this call destroys it, and otherwise null.
  CUcontext release_primary(CUdevice device, bool is_reset);

  void refresh_limits(CUcontext current);
  void remove_stream(CUstream handle);
  /// Returns the removed context, or null if it was unknown.
  GpuContext* remove_context(CUcontext handle);

  void count_captures(int change);
  /// Querying a whole context or its legacy stream would invalidate a stream capture.
  bool has_captures() const { return captures_ != 0; }

  /// While this is held, no stream or context is destroyed and no stream capture begins. It lets
  /// the guest use a stream that the program's current call does not name.
  std::shared_lock<std::shared_mutex> pin() { return std::shared_lock(lifetimes_); }

 private:
  /// The last element is the thread's number, for a per-thread stream.
  using Key = std::tuple<CUstream, CUcontext, std::uint64_t>;

  GpuContext& owner_of(CUstream handle);

  std::mutex mutex_;
  std::shared_mutex lifetimes_;
  std::map<Key, std::shared_ptr<GpuStream>> streams_;
  std::map<CUcontext, GpuContext*> contexts_;
  /// Each GPU's primary context, and the number of references that the program holds to it.
  std::map<CUdevice, std::pair<CUcontext, int>> primaries_;
  std::vector<std::unique_ptr<GpuContext>> all_contexts_;
  std::uint64_t streams_made_ = 0;
  std::atomic<int> captures_ = 0;
};

}  // namespace ptxstep
