#pragma once

#include <cstdint>

namespace ptxstep {

/// One thread's copy of the list of callbacks that PyTorch runs around each call. Emptying it for
/// the length of an operator spares the operator's inner calls PyTorch's slow path. The public way
/// to do that rebuilds every list, which costs more than it saves.
class CallbackList {
 public:
  /// Looks for the list in `state`, the thread's at::RecordFunctionTLS, by its first callback.
  /// If it is not found, `mute` does nothing.
  CallbackList(const char* state, const void* on_start);

  /// Returns whether it did. It does not if another tool has a callback too.
  bool mute();
  void unmute();

 private:
  struct SmallVector;

  SmallVector* list_ = nullptr;
  const void* on_start_;
};

}  // namespace ptxstep
