#pragma once

#include "capture/frameworks/cupy/arrays.hpp"
#include "capture/frameworks/pytorch/operators.hpp"

namespace ptxstep {

/// The process's pools. NVTX may tell of them before the program starts CUDA.
PoolMap& process_pools();

/// Gives the caller a new record, with the tensors that XLA's operation has in these arguments.
void bind_hlo_arguments(Caller& caller, const KernelArguments& arguments);

/// What the frameworks in the process say about its launches. It is never destroyed. Safe from any
/// thread.
class Frameworks {
 public:
  /// Tensors on other devices are passed over.
  Frameworks(TorchDevice device, OperatorEvents events)
      : device_(device), events_(std::move(events)) {}

  /// Hooks the frameworks that have been loaded since the last call.
  void look_for_new_ones();
  /// Call it when this thread has got memory from the driver. It may take the GIL.
  void on_allocation(DeviceAddress address, std::uint64_t size);
  /// Hooks CuPy, if it has been imported. The caller holds the GIL.
  void watch_cupy();
  /// The hooks do nothing from now on. It takes no lock, so a forked child may call it.
  void stop();

  bool knows_operators() const { return pytorch_ != nullptr; }
  /// The framework's operator that this thread is in, or null.
  std::shared_ptr<OperatorRecord> running_operator();

  /// Says who is making this thread's launch. It may take the GIL, so hold no lock.
  Caller caller();
  /// Whether only the launch's arguments can show its tensors, so that `add_arguments` is due.
  bool reads_arguments(const Caller& caller) const;
  void add_arguments(Caller& caller, const KernelArguments& arguments);

 private:
  template <typename Hook>
  void hook_once(std::atomic<bool>& is_found, std::string_view library, const Hook& hook);

  TorchDevice device_;
  OperatorEvents events_;
  CallSites sites_;
  std::atomic<bool> has_found_pytorch_ = false;
  std::atomic<bool> has_found_cupy_ = false;
  std::atomic<bool> has_found_xla_ = false;
  std::atomic<PyTorchOperators*> pytorch_ = nullptr;
  std::atomic<CupyArrays*> cupy_ = nullptr;
};

}  // namespace ptxstep
