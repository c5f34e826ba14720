#include "capture/frameworks/pytorch/operators.hpp"

#include "capture/frameworks/common/python_stack.hpp"
#include "capture/frameworks/pytorch/callback_list.hpp"

namespace ptxstep {
namespace {

/// An older node's forward line is forgotten.
constexpr std::size_t remembered_nodes = 65536;

PyTorchOperators* watched_operators = nullptr;

}  // namespace

struct PyTorchOperators::Thread {
  struct Call {
    const char* call = nullptr;
    const TorchSchema* schema = nullptr;
    const void* python_frame = nullptr;
    std::uint32_t depth = 0;  ///< How far it lies inside its operator.
    /// For an operator whose inner calls may be skipped, or else 0.
    std::uint64_t signature = 0;
    /// Set while they are skipped: the number of the first autograd node that they may make.
    std::optional<std::int64_t> first_node;
  };
  struct Node {
    const char* call = nullptr;
    Forward forward;
  };

  /// Whether the innermost call is what runs now, and not Python code that it has called.
  bool is_in_call(const void* python_frame) const {
    return !calls.empty() && (calls.back().python_frame == python_frame || calls.back().first_node);
  }

  std::vector<Call> calls;
  std::vector<std::shared_ptr<OperatorRecord>> operators;
  std::vector<Node> nodes;
  std::optional<Forward> last_node;
  std::shared_ptr<OperatorRecord> spare;
  std::optional<CallbackList> callbacks;
};

PyTorchOperators::Thread* PyTorchOperators::this_thread() {
  // Other destructors may run operators after the owner's has run, so they look at a plain pointer.
  thread_local Thread* thread = nullptr;
  thread_local bool has_begun = false;
  struct Owner {
    Thread state;
    ~Owner() { thread = nullptr; }
  };
  if (!has_begun) {
    has_begun = true;
    thread_local Owner owner;
    thread = &owner.state;
  }
  return thread;
}

template <void (PyTorchOperators::*handler)(PyTorchOperators::Thread&, const char*)>
void PyTorchOperators::guarded(const char* call) noexcept {
  PyTorchOperators& self = *watched_operators;
  try {
    Thread* thread = self.has_stopped_.load(std::memory_order_relaxed) ? nullptr : this_thread();
    if (thread != nullptr) {
      (self.*handler)(*thread, call);
    }
  } catch (const std::exception& error) {
    self.stop();
    self.events_.on_given_up(error.what());
  }
}

PyTorchOperators::PyTorchOperators(PyTorchLibrary library, TorchDevice device, PoolMap& pools,
                                   CallSites& sites, const OperatorEvents& events)
    : library_(std::move(library)),
      reader_(library_.layout(), device),
      pools_(pools),
      sites_(sites),
      events_(events),
      forwards_(remembered_nodes) {
  watched_operators = this;
  using Self = PyTorchOperators;
  start_callback_ = library_.watch<guarded<&Self::on_start>, guarded<&Self::on_end>>(
      PyTorchLibrary::Scope::Function, true);
  // A node's inputs would be held while it runs, and autograd copies a gradient that is shared.
  library_.watch<guarded<&Self::on_node_start>, guarded<&Self::on_node_end>>(
      PyTorchLibrary::Scope::BackwardFunction, false);
}

OperatorPlace PyTorchOperators::place_of(const CallSite* site, bool may_take_gil) {
  OperatorPlace place{.site = site, .module = modules_.current(may_take_gil)};
  const Thread* thread = this_thread();
  // After a node, the engine's own thread sums its results to their shapes and adds them up.
  const bool is_after_node = thread != nullptr && thread->last_node && site == nullptr;
  if (is_after_node || (thread != nullptr && !thread->nodes.empty())) {
    const Forward& forward =
        thread->nodes.empty() ? *thread->last_node : thread->nodes.back().forward;
    place.backward_call = backward_call_.load(std::memory_order_acquire);
    place.forward = forward.site;
    place.module = place.module ? place.module : forward.module;
  }
  return place;
}

OperatorPlace PyTorchOperators::place_here(bool may_take_gil) {
  OperatorPlace place = place_of(sites_.in_python(), may_take_gil);
  place.site = place.site ? place.site : place.backward_call;
  return place;
}

std::shared_ptr<OperatorRecord> PyTorchOperators::running_operator() {
  const Thread* thread = has_stopped_.load(std::memory_order_relaxed) ? nullptr : this_thread();
  const void* frame = thread ? innermost_python_frame() : nullptr;
  if (thread == nullptr || !thread->is_in_call(frame)) {
    return nullptr;
  }
  const std::shared_ptr<OperatorRecord>& record = thread->operators.back();
  // A subclass of tensor has run Python where none ran before, and its operators were not seen.
  if (const Thread::Call& call = thread->calls.back(); call.python_frame != frame) {
    plain_calls_[cache_slot_of(call.signature, plain_calls_.size())] = 0;
    record->has_wrapper() = true;
  }
  // An operator with no input on the device was not placed when it began.
  if (record->place().site == nullptr && record.use_count() == 1) {
    record->place() = place_here(false);
  }
  return record;
}

std::shared_ptr<OperatorRecord> PyTorchOperators::begin_operator(Thread& thread, const char* call,
                                                                 const TorchSchema& schema) {
  std::shared_ptr<OperatorRecord> record = std::move(thread.spare);
  record = record ? std::move(record) : std::make_shared<OperatorRecord>();
  record->reset(schema.name);
  const PoolTime time = pools_.now();
  record->has_wrapper() =
      reader_.for_each_input(call, schema, [&](const auto& argument, const TensorView& tensor) {
        record->add_argument(argument, tensor, time);
      });
  if (events_.needs_constants) {
    record->constants() = reader_.constants_of(call);
  }
  const bool uses_device = !record->entries().empty();
  // Python starts the allocator before it makes the first call that names the device.
  if (!watches_allocator_.load(std::memory_order_acquire) &&
      (uses_device || reader_.names_device(call))) {
    const std::lock_guard lock(allocator_mutex_);
    watches_allocator_ = watches_allocator_ || library_.watch_allocator(pools_);
  }
  // Others are not placed: torch.compile runs countless operators on fake tensors.
  if (uses_device || record->has_wrapper()) {
    record->place() = place_here(true);
  }
  return record;
}

[[gnu::hot]] void PyTorchOperators::on_start(Thread& thread, const char* call) {
  const TorchSchema* schema = reader_.schema_of(call);
  const bool makes_node = reader_.sequence_of(call) >= 0;
  if (schema == nullptr) {
    if (makes_node) {
      remember_forward(call, reader_.sequence_of(call), place_here(true));
    }
    return;
  }
  const void* frame = innermost_python_frame();
  // An operator on wrappers calls others on the tensors inside them, and those are what count.
  const bool is_inner = thread.is_in_call(frame) && !thread.operators.back()->has_wrapper();
  if (!is_inner) {
    end_backward_pass(thread);
    // The operators around this one call Python, or work on wrappers.
    for (Thread::Call& outer : thread.calls) {
      outer.signature = 0;
    }
    thread.operators.push_back(begin_operator(thread, call, *schema));
  }
  thread.calls.push_back({call, schema, frame, is_inner ? thread.calls.back().depth + 1 : 0});
  if (const OperatorPlace& place = thread.operators.back()->place(); makes_node && place.site) {
    remember_forward(call, reader_.sequence_of(call), place);
  }
  if (!is_inner && schema->is_built_in) {
    skip_inner_calls_if_plain(thread);
  }
}

/// Most calls are inner ones, and all that they can add to a record is a temporary.
void PyTorchOperators::skip_inner_calls_if_plain(Thread& thread) {
  OperatorRecord& record = *thread.operators.back();
  if (record.place().site == nullptr || record.has_wrapper() || library_.may_call_python()) {
    return;
  }
  Thread::Call& call = thread.calls.back();
  call.signature = record.signature();
  if (plain_calls_[cache_slot_of(call.signature, plain_calls_.size())].load(
          std::memory_order_relaxed) != call.signature) {
    return;
  }
  if (!thread.callbacks) {
    thread.callbacks.emplace(library_.callback_state(), start_callback_);
  }
  if (thread.callbacks->mute()) {
    call.first_node = library_.next_node();
  }
}

/// Call it once the record has the operator's results.
void PyTorchOperators::end_inner_calls(Thread& thread, OperatorRecord& record) {
  const Thread::Call& call = thread.calls.back();
  if (call.first_node) {
    thread.callbacks->unmute();
    for (std::int64_t node = *call.first_node, end = library_.next_node(); node < end; ++node) {
      remember_forward(call.call, node, record.place());
    }
  } else if (call.signature != 0 &&
             std::ranges::all_of(record.entries(), [](auto& each) { return each.depth == 0; })) {
    plain_calls_[cache_slot_of(call.signature, plain_calls_.size())].store(
        call.signature, std::memory_order_relaxed);
  }
}

[[gnu::hot]] void PyTorchOperators::on_end(Thread& thread, const char* call) {
  if (thread.calls.empty() || thread.calls.back().call != call) {
    return;
  }
  const Thread::Call& ended = thread.calls.back();
  OperatorRecord& record = *thread.operators.back();
  const PoolTime time = pools_.now();
  if (ended.depth != 0) {
    reader_.for_each_output(call, ended.schema->temporaries,
                            [&](const auto& argument, const TensorView& tensor) {
                              record.add_temporary(argument, tensor, time, ended.depth);
                            });
    thread.calls.pop_back();
    return;
  }
  reader_.for_each_output(call, ended.schema->results,
                          [&](const auto& argument, const TensorView& tensor) {
                            record.add_result(argument, tensor, time);
                          });
  end_inner_calls(thread, record);
  thread.calls.pop_back();
  std::shared_ptr<OperatorRecord> done = std::move(thread.operators.back());
  thread.operators.pop_back();
  events_.on_ended(done);
  if (done.use_count() == 1) {
    thread.spare = std::move(done);
  }
}

PyTorchOperators::Forward& PyTorchOperators::forward_slot(std::uint64_t thread,
                                                          std::int64_t sequence) {
  const std::size_t start = cache_slot_of(thread, forwards_.size());
  return forwards_[(start + static_cast<std::size_t>(sequence)) % forwards_.size()];
}

/// A call has the number that the thread's next node will get, so the last with a number made it.
void PyTorchOperators::remember_forward(const char* call, std::int64_t sequence,
                                        const OperatorPlace& place) {
  const Forward forward{reader_.thread_of(call), sequence, place.site, place.module};
  const std::lock_guard lock(forwards_mutex_);
  forward_slot(forward.thread, forward.sequence) = forward;
}

PyTorchOperators::Forward PyTorchOperators::find_forward(const char* call) {
  // One call may make a few nodes, as when it changes a view in place.
  constexpr std::int64_t max_nodes_of_a_call = 3;
  const std::uint64_t thread = reader_.forward_thread_of(call);
  const std::int64_t last = reader_.sequence_of(call);
  const std::lock_guard lock(forwards_mutex_);
  for (std::int64_t sequence = last; sequence >= 0 && last - sequence < max_nodes_of_a_call;
       --sequence) {
    const Forward& forward = forward_slot(thread, sequence);
    if (forward.thread == thread && forward.sequence == sequence) {
      return forward;
    }
  }
  return {};
}

void PyTorchOperators::on_node_start(Thread& thread, const char* call) {
  ++running_nodes_;
  thread.nodes.push_back({call, find_forward(call)});
  if (!is_in_backward_pass_.load(std::memory_order_relaxed) &&
      !is_in_backward_pass_.exchange(true)) {
    begin_backward_pass();
  }
}

void PyTorchOperators::on_node_end(Thread& thread, const char* call) {
  if (!thread.nodes.empty() && thread.nodes.back().call == call) {
    thread.last_node = thread.nodes.back().forward;
    thread.nodes.pop_back();
    --running_nodes_;
  }
}

/// The engine's threads have no Python stack, so this looks for the thread that waits for them.
void PyTorchOperators::begin_backward_pass() {
  if (!python_stack_is_readable() || !Gil::can_be_taken()) {
    return;
  }
  const Gil gil;
  std::vector<const void*> waiting;
  for_each_python_thread([&](const void* thread) {
    if (is_running_python_function(thread, "_engine_run_backward")) {
      waiting.push_back(thread);
    }
  });
  backward_thread_ = waiting.size() == 1 ? waiting.front() : nullptr;
  backward_call_ = waiting.size() == 1 ? sites_.in_python(waiting.front()) : nullptr;
  // The program may run no operator after the pass.
  call_from_python_soon(
      [](void* /*argument*/) {
        guarded<&PyTorchOperators::on_python_resumed>(nullptr);
        return 0;
      },
      nullptr);
}

void PyTorchOperators::on_python_resumed(Thread& thread, const char* /*call*/) {
  end_backward_pass(thread);
}

void PyTorchOperators::end_backward_pass(const Thread& thread) {
  if (!is_in_backward_pass_.load(std::memory_order_relaxed) || !thread.nodes.empty()) {
    return;
  }
  // Gradients are read with no lock, so only the thread that waited for them may read them.
  const void* caller = backward_thread_;
  if ((caller != nullptr && caller != this_python_thread()) || running_nodes_ != 0 ||
      !is_in_backward_pass_.exchange(false) || caller == nullptr || !Gil::can_be_taken()) {
    return;
  }
  {
    const Gil gil;
    modules_.name_tensors();
  }
  events_.on_gradients_named();
}

}  // namespace ptxstep
