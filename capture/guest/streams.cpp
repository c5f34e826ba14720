#include "capture/guest/streams.hpp"

namespace ptxstep {
namespace {

std::uint32_t raised_stack_limit() {
  constexpr std::size_t default_bytes = 1024;
  std::size_t bytes = 0;
  driver().cuCtxGetLimit(&bytes, CU_LIMIT_STACK_SIZE);
  return static_cast<std::uint32_t>(bytes > default_bytes ? bytes : 0);
}

CUcontext context_that_owns(CUstream stream) {
  CUcontext context = nullptr;
  CUgreenCtx green = nullptr;
  if (driver().cuStreamGetGreenCtx.attempt(stream, &green) != CUDA_SUCCESS || green == nullptr) {
    driver().cuStreamGetCtx(stream, &context);
    return context;
  }
  // cuStreamGetCtx refuses such a stream before CUDA 13.
  driver().cuCtxFromGreenCtx(&context, green);
  const ContextScope scope(context);
  CUdevice device = 0;
  driver().cuCtxGetDevice(&device);
  // The green context holds the primary one too, so the release does not end it.
  driver().cuDevicePrimaryCtxRetain(&context, device);
  driver().cuDevicePrimaryCtxRelease(device);
  return context;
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
  made->stack_bytes = raised_stack_limit();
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
                handle == CU_STREAM_PER_THREAD ? std::this_thread::get_id() : std::thread::id()};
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
  return streams_.try_emplace(key, std::move(made)).first->second;
}

GpuContext& Streams::context_of(CUcontext handle) {
  const ContextScope scope(handle);
  return *find(CU_STREAM_LEGACY, handle)->context;
}

void Streams::refresh_stack_limit(CUcontext current) {
  context_of(current).stack_bytes = raised_stack_limit();
}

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
