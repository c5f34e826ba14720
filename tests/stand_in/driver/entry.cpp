#include "tests/stand_in/driver/entry.hpp"

#include <exception>

#include <pthread.h>

namespace ptxstep::stand_in {
namespace {

std::atomic<bool> is_initialized = false;
std::atomic<bool> is_in_forked_child = false;
thread_local bool is_per_thread_form = false;

bool works_before_initializing(CUpti_CallbackId id) {
  return id == CUPTI_DRIVER_TRACE_CBID_cuInit || id == CUPTI_DRIVER_TRACE_CBID_cuDriverGetVersion ||
         id == CUPTI_DRIVER_TRACE_CBID_cuGetErrorName ||
         id == CUPTI_DRIVER_TRACE_CBID_cuGetErrorString;
}

CUresult serve(CUpti_CallbackId id, const std::function<void()>& body) {
  const std::string_view name = stand_in_tracing()->function_names[id];
  is_per_thread_form = name.ends_with("_ptsz") || name.ends_with("_ptds");
  try {
    if (works_before_initializing(id)) {
      require(id != CUPTI_DRIVER_TRACE_CBID_cuInit || !is_in_forked_child,
              CUDA_ERROR_NOT_INITIALIZED);
      body();
    } else {
      require(is_initialized && !is_in_forked_child, CUDA_ERROR_NOT_INITIALIZED);
      const Locked lock;
      body();
    }
  } catch (const Refusal& refusal) {
    return refusal.result;
  } catch (const std::exception& error) {
    give_up(error.what());
  }
  return CUDA_SUCCESS;
}

}  // namespace

bool uses_per_thread_stream() { return is_per_thread_form; }

void mark_initialized() {
  if (!is_initialized.exchange(true)) {
    ::pthread_atfork(nullptr, nullptr, [] { is_in_forked_child = true; });
  }
}

bool register_function(CUpti_CallbackId id, const char* name) noexcept {
  stand_in_tracing()->function_names[id] = name;
  return true;
}

CUresult enter_driver(CUpti_CallbackId id, const void* parameters,
                      const std::function<void()>& body) noexcept {
  TracedCall traced(id, parameters);
  return traced.finish(serve(id, body));
}

}  // namespace ptxstep::stand_in
