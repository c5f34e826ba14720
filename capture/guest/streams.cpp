#include "capture/guest/streams.hpp"

namespace ptxstep {
namespace {

/// The context must be current.
void read_limits(GpuContext& context) {
  constexpr std::size_t default_stack_bytes = 1024;
  std::size_t stack = 0;
  std::size_t heap = 0;
  driver().cuCtxGetLimit(&stack, CU_LIMIT_STACK_SIZE);
  driver().cuCtxGetLimit.attempt(&heap, CU_LIMIT_MALLOC_HEAP_SIZE);
  context.stack_bytes = static_cast<std::uint32_t>(stack > default_stack_bytes ? stack : 0);
  context.heap_bytes = heap;
}

CUcontext context_that_owns(CUstream stream) {
  CUcontext context = nullptr;
  CUgreenCtx green = nullptr;
  if (driver().cuStreamGetGreenCtx.attempt(stream, &green) != CUDA_SUCCESS || green == nullptr) {
    driver().cuStreamGetCtx(stream, &context);
    return context;
  }
  // cuStreamGetCtx refuses a green context's stream before CUDA 13.
  driver().cuCtxFromGreenCtx(&context, green);
  const ContextScope scope(context);
  CUdevice device = 0;
  driver().cuCtxGetDevice(&device);
  // The green context also retains the primary context, so this release does not destroy it.
  driver().cuDevicePrimaryCtxRetain(&context, device);
  driver().cuDevicePrimaryCtxRelease(device);
  return context;
}

/// Unlike a thread's id, this number is not reused after the thread ends.
std::uint64_t number_of_this_thread() {
  static std::atomic<std::uint64_t> last = 0;
  thread_local const std::uint64_t number = ++last;
  return number;
}

}  // namespace

GpuContext& Streams::owner_of(CUstream handle) {
  CUcontext owner = context_that_owns(handle);
  if (const std::lock_guard lock(mutex_); contexts_.contains(owner)) {
    return *contexts_.at(owner);
  }
  const ContextScope scope(owner);
  auto made = std::make_unique<GpuContext>();
  made->handle = owner;
  driver().cuCtxGetDevice(&made->device);
  made->info = describe_gpu(made->device);
  read_limits(*made);
  int pageable = 0;
  driver().cuDeviceGetAttribute.attempt(&pageable, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS,
                                        made->device);
  made->reaches_pageable_memory = pageable != 0;
  const std::lock_guard lock(mutex_);
  return *contexts_.try_emplace(owner, all_contexts_.emplace_back(std::move(made)).get())
              .first->second;
}

std::shared_ptr<GpuStream> Streams::find(CUstream handle, CUcontext current) {
  handle = handle == nullptr ? CU_STREAM_LEGACY : handle;
  const bool is_default = handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
  const Key key{handle, is_default ? current : nullptr,
                handle == CU_STREAM_PER_THREAD ? number_of_this_thread() : 0};
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = streams_.find(key); found != streams_.end()) {
      return found->second;
    }
  }
  const RelaxedCapture relaxed;
  auto made = std::make_shared<GpuStream>();
  made->handle = handle;
  made->context = &owner_of(handle);
  made->naming_context = std::get<CUcontext>(key);
  unsigned flags = 0;
  driver().cuStreamGetFlags.attempt(handle, &flags);
  made->is_blocking = (flags & CU_STREAM_NON_BLOCKING) == 0;
  const std::lock_guard lock(mutex_);
  made->number = ++streams_made_;
  return streams_.try_emplace(key, std::move(made)).first->second;
}

std::shared_ptr<GpuStream> Streams::find_captured(CUstream handle, CUcontext current) {
  auto made = std::make_shared<GpuStream>();
  made->handle = handle;
  made->context = &context_of(current);
  made->naming_context = current;
  return made;
}

GpuContext& Streams::context_of(CUcontext handle) {
  const ContextScope scope(handle);
  return *find(CU_STREAM_LEGACY, handle)->context;
}

const GpuContext* Streams::known(CUcontext handle) {
  const std::lock_guard lock(mutex_);
  const auto found = contexts_.find(handle);
  return found == contexts_.end() ? nullptr : found->second;
}

void Streams::retain_primary(CUdevice device, CUcontext handle) {
  const std::lock_guard lock(mutex_);
  primaries_[device] = {handle, primaries_[device].second + 1};
}

CUcontext Streams::release_primary(CUdevice device, bool is_reset) {
  const std::lock_guard lock(mutex_);
  auto& [handle, references] = primaries_[device];
  references = std::max(references - (is_reset ? 0 : 1), 0);
  return is_reset || references == 0 ? handle : nullptr;
}

void Streams::refresh_limits(CUcontext current) { read_limits(context_of(current)); }

void Streams::remove_stream(CUstream handle) {
  const std::scoped_lock lock(lifetimes_, mutex_);
  if (const auto found = streams_.extract({handle, nullptr, {}})) {
    found.mapped()->is_gone = true;
  }
}

GpuContext* Streams::remove_context(CUcontext handle) {
  const std::scoped_lock lock(lifetimes_, mutex_);
  std::erase_if(streams_, [&](const auto& entry) {
    GpuStream& stream = *entry.second;
    stream.is_gone = stream.context->handle == handle || stream.naming_context == handle;
    return stream.is_gone.load();
  });
  const auto found = contexts_.extract(handle);
  if (found) {
    found.mapped()->is_gone = true;
  }
  return found ? found.mapped() : nullptr;
}

void Streams::count_captures(int change) {
  const std::lock_guard lock(lifetimes_);
  captures_ = std::max(captures_ + change, 0);
}

}  // namespace ptxstep
