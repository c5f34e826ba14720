#pragma once

#include <functional>

#include "capture/frameworks/pytorch/library.hpp"
#include "capture/frameworks/pytorch/module_names.hpp"

namespace ptxstep {

/// What a framework's hooks tell the guest. These are called on the program's threads, with no
/// lock held.
struct OperatorEvents {
  /// An operator has returned, so its outputs are known.
  std::function<void(const std::shared_ptr<OperatorRecord>&)> on_ended;
  /// A backward pass has ended, and its gradients have their names.
  std::function<void()> on_gradients_named;
  /// The program's tensors and operators will not be known, for this reason.
  std::function<void(const std::string&)> on_given_up;
  bool needs_constants = false;  ///< Whether `on_ended` looks at OperatorRecord::constants.
};

/// Follows PyTorch's operators through its RecordFunction callbacks. An operator is a call that
/// Python or the autograd engine makes, with all the calls that it makes in turn. A process has at
/// most one of these, which is never destroyed.
class PyTorchOperators {
 public:
  PyTorchOperators(PyTorchLibrary library, TorchDevice device, PoolMap& pools, CallSites& sites,
                   const OperatorEvents& events);

  /// The callbacks do nothing from now on.
  void stop() { has_stopped_ = true; }

  const TorchReader& reader() const { return reader_; }

  /// The operator that this thread is running, or null if there is none or it has called Python.
  std::shared_ptr<OperatorRecord> running_operator();
  /// Where this thread is in the program.
  OperatorPlace place_of(const CallSite* site, bool may_take_gil);

 private:
  struct Thread;
  /// Where the operator that made an autograd node was called.
  struct Forward {
    std::uint64_t thread = 0;
    std::int64_t sequence = -1;
    const CallSite* site = nullptr;
    const std::string* module = nullptr;
  };

  /// Null once the thread is ending.
  static Thread* this_thread();
  template <void (PyTorchOperators::*handler)(Thread&, const char*)>
  static void guarded(const char* call) noexcept;

  void on_start(Thread& thread, const char* call);
  void on_end(Thread& thread, const char* call);
  void on_node_start(Thread& thread, const char* call);
  void on_node_end(Thread& thread, const char* call);
  void on_python_resumed(Thread& thread, const char* call);

  std::shared_ptr<OperatorRecord> begin_operator(Thread& thread, const char* call,
                                                 const TorchSchema& schema);
  void skip_inner_calls_if_plain(Thread& thread);
  void end_inner_calls(Thread& thread, OperatorRecord& record);
  OperatorPlace place_here(bool may_take_gil);
  Forward& forward_slot(std::uint64_t thread, std::int64_t sequence);
  void remember_forward(const char* call, std::int64_t sequence, const OperatorPlace& place);
  Forward find_forward(const char* call);
  void begin_backward_pass();
  void end_backward_pass(const Thread& thread);

  PyTorchLibrary library_;
  TorchReader reader_;
  PoolMap& pools_;
  CallSites& sites_;
  const OperatorEvents& events_;
  ModuleNames modules_{reader_, pools_};
  std::atomic<bool> has_stopped_ = false;
  std::atomic<bool> watches_allocator_ = false;
  std::mutex allocator_mutex_;

  const void* start_callback_ = nullptr;
  /// The signatures of calls whose inner calls were seen to add nothing to their record.
  std::array<std::atomic<std::uint64_t>, 8192> plain_calls_{};

  std::mutex forwards_mutex_;
  std::vector<Forward> forwards_;

  std::atomic<bool> is_in_backward_pass_ = false;
  std::atomic<int> running_nodes_ = 0;
  std::atomic<const void*> backward_thread_ = nullptr;  ///< The Python thread that started it.
  std::atomic<const CallSite*> backward_call_ = nullptr;
};

}  // namespace ptxstep
