#pragma once

#include "capture/frameworks/pytorch/operators.hpp"

namespace ptxstep {

/// The process's pools. NVTX may tell of them before the program starts CUDA.
PoolMap& process_pools();

/// What the frameworks in the process say about its launches. It is never destroyed. Safe from any
/// thread.
class Frameworks {
 public:
  /// Tensors on other devices are passed over.
  Frameworks(TorchDevice device, OperatorEvents events)
      : device_(device), events_(std::move(events)) {}

  /// Hooks the frameworks that have been loaded since the last call.
  void look_for_new_ones();
  /// The hooks do nothing from now on. It takes no lock, so a forked child may call it.
  void stop();

  bool knows_operators() const { return pytorch_ != nullptr; }
  /// The framework's operator that this thread is in, or null.
  std::shared_ptr<OperatorRecord> running_operator();

  /// Says who is making this thread's launch. It may take the GIL, so hold no lock.
  Caller caller();

 private:
  TorchDevice device_;
  OperatorEvents events_;
  CallSites sites_;
  std::atomic<bool> has_found_pytorch_ = false;
  std::atomic<PyTorchOperators*> pytorch_ = nullptr;
};

}  // namespace ptxstep
