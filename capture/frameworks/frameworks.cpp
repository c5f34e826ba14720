#include "capture/frameworks/frameworks.hpp"

#include "capture/frameworks/common/python_stack.hpp"
#include "capture/frameworks/triton.hpp"

namespace ptxstep {

PoolMap& process_pools() {
  static auto* const pools = new PoolMap;
  return *pools;
}

void Frameworks::look_for_new_ones() {
  find_python();
  const std::optional<fs::path> path = has_found_pytorch_ ? std::nullopt : PyTorchLibrary::find();
  if (!path || has_found_pytorch_.exchange(true)) {
    return;
  }
  try {
    sites_.add_library_folder(path->lexically_normal().parent_path().parent_path());
    pytorch_ =
        new PyTorchOperators(PyTorchLibrary(*path), device_, process_pools(), sites_, events_);
  } catch (const Error& error) {
    events_.on_given_up(error.what());
  }
}

void Frameworks::stop() {
  process_pools().stop();
  if (PyTorchOperators* pytorch = pytorch_) {
    pytorch->stop();
  }
}

std::shared_ptr<OperatorRecord> Frameworks::running_operator() {
  PyTorchOperators* pytorch = pytorch_.load(std::memory_order_acquire);
  return pytorch ? pytorch->running_operator() : nullptr;
}

[[gnu::hot]] Caller Frameworks::caller() {
  Caller caller{.pool_time = process_pools().now()};
  PyTorchOperators* pytorch = pytorch_.load(std::memory_order_acquire);
  caller.op = running_operator();
  caller.site = caller.op ? caller.op->place().site : nullptr;
  caller.site = caller.site ? caller.site : sites_.here();
  if (pytorch == nullptr || caller.op || caller.site == nullptr || !caller.site->is_in_python()) {
    return caller;
  }
  // A kernel that Python launches by itself is an operator of its own.
  const bool is_triton = caller.site->triton_frame().has_value();
  caller.op = std::make_shared<OperatorRecord>();
  caller.op->place() = pytorch->place_of(caller.site, is_triton);
  if (is_triton) {
    add_triton_arguments(*caller.site, pytorch->reader(), caller.pool_time, *caller.op);
  }
  return caller;
}

}  // namespace ptxstep
