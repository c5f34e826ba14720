#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/files.hpp"
#include "capture/frameworks/common/pool_map.hpp"
#include "capture/frameworks/pytorch/layout.hpp"

namespace ptxstep {

/// The PyTorch that this process has loaded, and the ways to hook it.
class PyTorchLibrary {
 public:
  /// at::RecordScope.
  enum class Scope : std::uint8_t { Function, BackwardFunction };
  /// `call` is an at::RecordFunction.
  using Callback = void (*)(const char* call) noexcept;

  /// `path` is that of libtorch_cpu.so. Throws UnsupportedError for a release whose layout is not
  /// known.
  explicit PyTorchLibrary(fs::path path);

  const PyTorchLayout& layout() const { return layout_; }

  /// Has every thread call these around each call in the scope, from now on. Returns what PyTorch
  /// has as the first.
  template <Callback on_start, Callback on_end>
  const void* watch(Scope scope, bool needs_tensors) const {
    ObserverContext (*const start)(const char*) = [](const char* call) {
      on_start(call);
      return ObserverContext();
    };
    add_callback(scope, needs_tensors, start,
                 [](const char* call, void* /*context*/) { on_end(call); });
    return reinterpret_cast<const void*>(start);
  }

  /// This thread's at::RecordFunctionTLS.
  const char* callback_state() const { return callback_state_(); }
  /// Whether this thread has a dispatch mode or hooks on saved tensors, which run inside operators.
  bool may_call_python() const;
  /// The number that this thread's next autograd node will get.
  std::int64_t next_node() const { return next_node_(); }

  /// Has the caching allocator tell `pools` of its segments and blocks. Returns false if the
  /// allocator has not started yet. The caller must know that it is not starting just now.
  bool watch_allocator(PoolMap& pools) const;

 private:
  using ObserverContext = std::unique_ptr<char>;

  void add_callback(Scope scope, bool needs_tensors, ObserverContext (*on_start)(const char*),
                    void (*on_end)(const char*, void*)) const;

  fs::path path_;
  PyTorchLayout layout_;
  const char* (*callback_state_)() = nullptr;
  bool (*has_dispatch_mode_)() = nullptr;
  const char* (*saved_tensor_hooks_)() = nullptr;
  std::int64_t (*next_node_)() = nullptr;
  const void* allocator_variable_ = nullptr;  ///< Null in a build without CUDA.
};

}  // namespace ptxstep
