#include "capture/frameworks/frameworks.hpp"

#include "capture/frameworks/common/python_stack.hpp"
#include "capture/frameworks/triton.hpp"
#include "capture/frameworks/xla/allocator.hpp"
#include "capture/frameworks/xla/operations.hpp"

namespace ptxstep {

PoolMap& process_pools() {
  static auto* const pools = new PoolMap;
  return *pools;
}

void bind_hlo_arguments(Caller& caller, const KernelArguments& arguments) {
  caller.op = OperatorRecord::of_launch({caller.site, caller.hlo->scope()}, caller.hlo->name());
  caller.hlo->add_arguments(arguments, process_pools(), *caller.op);
}

template <typename Hook>
void Frameworks::hook_once(std::atomic<bool>& is_found, std::string_view library,
                           const Hook& hook) {
  const auto loaded = is_found ? std::nullopt : LoadedLibrary::find(library);
  try {
    if (loaded && !is_found.exchange(true)) {
      hook(*loaded);
    }
  } catch (const Error& error) {
    events_.on_given_up(error.what());
  }
}

void Frameworks::look_for_new_ones() {
  find_python();
  hook_once(has_found_pytorch_, "/libtorch_cpu.so", [&](const LoadedLibrary& torch) {
    sites_.add_library_folder(torch.path.lexically_normal().parent_path().parent_path());
    pytorch_ =
        new PyTorchOperators(PyTorchLibrary(torch.path), device_, process_pools(), sites_, events_);
  });
  hook_once(has_found_xla_, xla_plugin_name,
            [](const LoadedLibrary& plugin) { watch_xla_allocator(plugin, process_pools()); });
}

void Frameworks::on_allocation(DeviceAddress address, std::uint64_t size) {
  look_for_new_ones();
  if (is_in_xla_allocator()) {
    process_pools().add_segment(address, size);
  }
  // CuPy takes the GIL back after its own call. Another caller may hold a lock that forbids that.
  const auto cupy =
      has_found_cupy_ ? std::nullopt : LoadedLibrary::find("/cupy_backends/cuda/api/runtime.");
  if (cupy && python_stack_is_readable() && cupy->is_on_stack() && Gil::can_be_taken()) {
    const Gil gil;
    watch_cupy();
  }
}

void Frameworks::watch_cupy() {
  try {
    const std::optional<CupyTypes> types = has_found_cupy_ ? std::nullopt : CupyTypes::find();
    if (types && !has_found_cupy_.exchange(true)) {
      cupy_ = new CupyArrays(*types, process_pools());
    }
  } catch (const Error& error) {
    has_found_cupy_ = true;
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
  CupyArrays* cupy = cupy_.load(std::memory_order_acquire);
  if (cupy != nullptr) {
    CupyArrays::update_pools();
  }
  Caller caller{.op = running_operator(), .pool_time = process_pools().now()};
  caller.hlo = caller.op ? nullptr : HloOperation::current();
  caller.site = caller.op ? caller.op->place().site : nullptr;
  caller.site = caller.hlo ? caller.hlo->site() : caller.site;
  caller.site = caller.site ? caller.site : sites_.here();
  PyTorchOperators* pytorch = pytorch_.load(std::memory_order_acquire);
  if (caller.op || caller.hlo || caller.site == nullptr || !caller.site->is_in_python() ||
      (pytorch == nullptr && cupy == nullptr)) {
    return caller;
  }
  // A kernel that Python launches by itself is an operator of its own.
  const bool is_triton = pytorch != nullptr && caller.site->triton_frame().has_value();
  caller.op = OperatorRecord::of_launch(pytorch ? pytorch->place_of(caller.site, is_triton)
                                                : OperatorPlace{caller.site});
  if (is_triton) {
    add_triton_arguments(*caller.site, pytorch->reader(), caller.pool_time, *caller.op);
  }
  return caller;
}

bool Frameworks::reads_arguments(const Caller& caller) const {
  return caller.hlo != nullptr || (cupy_.load(std::memory_order_acquire) != nullptr && caller.op &&
                                   caller.op->is_one_launch() && caller.op->entries().empty());
}

void Frameworks::add_arguments(Caller& caller, const KernelArguments& arguments) {
  if (caller.hlo != nullptr) {
    bind_hlo_arguments(caller, arguments);
  } else {
    cupy_.load()->add_arguments(arguments, *caller.op);
  }
}

}  // namespace ptxstep
