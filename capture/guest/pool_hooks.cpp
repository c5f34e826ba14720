// pools.hpp says why a pool has a twin. These hooks keep the program from noticing.

#include "capture/guest/session.hpp"

namespace ptxstep {
namespace {

bool wants_exportable_memory(const DriverCall& call) {
  return call.session.watch().is_post_mortem() && Subscription::can_change_arguments();
}

/// The returned lock is empty unless capture is post-mortem, the only mode that swaps pools.
std::shared_ptr<std::unique_lock<std::mutex>> lock_current_pool(const DriverCall& call) {
  using Lock = std::unique_lock<std::mutex>;
  return std::make_shared<Lock>(call.session.watch().is_post_mortem()
                                    ? Lock(call.session.pools().current_pool_mutex())
                                    : Lock());
}

void add_pool_memory(Session& session, CUdeviceptr address, std::uint64_t size,
                     std::shared_ptr<ExportablePool> pool) {
  unsigned type = CU_MEMORYTYPE_DEVICE;
  Allocation allocation{.address = {address}, .size = size, .source = MemorySource::Pool};
  std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  std::array<void*, attributes.size()> values{&type, &allocation.device};
  driver().cuPointerGetAttributes.attempt(attributes.size(), attributes.data(), values.data(),
                                          address);
  if (type == CU_MEMORYTYPE_HOST) {
    allocation.kind = MemoryKind::PinnedHost;
    allocation.device = Allocation::on_host;
  }
  session.add_memory({.allocation = allocation, .pool = std::move(pool)});
}

void on_allocate_from_pool(const DriverCall& call) {
  const auto arguments = call.arguments<cuMemAllocFromPoolAsync_params>();
  // During stream capture, the call only adds a node to a graph.
  if (!call.is_entering() || is_being_captured(call.stream(arguments.hStream))) {
    return;
  }
  const RelaxedCapture relaxed;
  const auto pool =
      wants_exportable_memory(call) ? call.session.pools().stand_in_for(arguments.pool) : nullptr;
  call.on_return = [&session = call.session, arguments, pool](CUresult result) {
    if (result == CUDA_SUCCESS) {
      add_pool_memory(session, *arguments.dptr, arguments.bytesize, pool);
    }
  };
  if (pool) {
    call.changeable_arguments<cuMemAllocFromPoolAsync_params>().pool = pool->handle();
  }
}

/// The call names no pool, so the twin is made the GPU's current pool until it returns.
void on_allocate_in_stream(const DriverCall& call) {
  if (!call.is_entering()) {
    return;
  }
  Session& session = call.session;
  const auto arguments = call.arguments<cuMemAllocAsync_params>();
  CUstream stream = call.stream(arguments.hStream);
  const bool is_node = is_being_captured(stream);
  const RelaxedCapture relaxed;
  const CUdevice device =
      is_node ? 0 : session.streams().find(stream, call.data.context)->context->device;
  const bool swaps = !is_node && wants_exportable_memory(call);
  auto lock = lock_current_pool(call);
  CUmemoryPool current = nullptr;
  std::shared_ptr<ExportablePool> pool;
  if (swaps && driver().cuDeviceGetMemPool.attempt(&current, device) == CUDA_SUCCESS) {
    pool = session.pools().stand_in_for(current);
  }
  call.on_return = [&session, arguments, is_node, device, lock, current, pool](CUresult result) {
    if (pool) {
      driver().cuDeviceSetMemPool.attempt(device, current);
    }
    *lock = {};
    if (result == CUDA_SUCCESS && !is_node) {
      add_pool_memory(session, *arguments.dptr, arguments.bytesize, pool);
    }
  };
  if (pool) {
    driver().cuDeviceSetMemPool.attempt(device, pool->handle());
  }
}

void on_current_pool(const DriverCall& call) {
  if (call.is_entering()) {
    call.on_return = [lock = lock_current_pool(call)](CUresult /*result*/) { *lock = {}; };
  }
}

void on_free_in_stream(const DriverCall& call) {
  const auto& arguments = call.arguments<cuMemFreeAsync_params>();
  CUstream stream = call.stream(arguments.hStream);
  if (!call.is_entering() || is_being_captured(stream)) {
    return;
  }
  Session& session = call.session;
  take_turn(call, stream);
  const std::optional<MemoryMap::Entry> freed = session.memory().entry_holding({arguments.dptr});
  // Pending launches may use the memory, and one of them may fault.
  Bytes handle;
  if (freed && freed->pool && session.marks().oldest_unfinished()) {
    const RelaxedCapture relaxed;
    handle = freed->pool->export_before_free(freed->allocation);
    if (handle.empty()) {
      session.wait_briefly_for_launches();
    }
  }
  session.remove_memory({arguments.dptr}, 1, handle);
  // cuMemFreeAsync also accepts memory from cuMemAlloc.
  if (freed && freed->allocation.source == MemorySource::Plain) {
    session.wait_for_backups_of({arguments.dptr});
  }
}

void on_create_pool(const DriverCall& call) {
  if (call.has_succeeded()) {
    const auto& arguments = call.arguments<cuMemPoolCreate_params>();
    call.session.pools().add(*arguments.pool, *arguments.poolProps);
  }
}

// Each of the functions below takes the pool first.
CUmemoryPool pool_named_by(const DriverCall& call) {
  return call.arguments<cuMemPoolDestroy_params>().pool;
}

void on_destroy_pool(const DriverCall& call) {
  if (call.has_succeeded()) {
    call.session.pools().remove(pool_named_by(call));
  }
}

void on_set_pool_access(const DriverCall& call) {
  if (call.has_succeeded()) {
    call.session.pools().mirror_settings(pool_named_by(call));
  }
}

void on_set_pool_attribute(const DriverCall& call) {
  const auto& arguments = call.arguments<cuMemPoolSetAttribute_params>();
  if (CUmemoryPool twin =
          call.has_succeeded() ? call.session.pools().twin_of(arguments.pool) : nullptr) {
    driver().cuMemPoolSetAttribute.attempt(twin, arguments.attr, arguments.value);
  }
}

void on_get_pool_attribute(const DriverCall& call) {
  const auto& arguments = call.arguments<cuMemPoolGetAttribute_params>();
  const bool is_a_total = arguments.attr >= CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT &&
                          arguments.attr <= CU_MEMPOOL_ATTR_USED_MEM_HIGH;
  CUmemoryPool twin =
      call.has_succeeded() && is_a_total ? call.session.pools().twin_of(arguments.pool) : nullptr;
  if (std::uint64_t bytes = 0; twin && driver().cuMemPoolGetAttribute.attempt(
                                           twin, arguments.attr, &bytes) == CUDA_SUCCESS) {
    *static_cast<cuuint64_t*>(arguments.value) += bytes;
  }
}

void on_get_pointer_attributes(const DriverCall& call) {
  if (!call.has_succeeded()) {
    return;
  }
  const auto& arguments = call.arguments<cuPointerGetAttributes_params>();
  for (unsigned i = 0; i < arguments.numAttributes; ++i) {
    call.session.pools().hide_twin(arguments.attributes[i], arguments.data[i]);
  }
}

void on_get_pointer_attribute(const DriverCall& call) {
  if (call.has_succeeded()) {
    const auto& arguments = call.arguments<cuPointerGetAttribute_params>();
    call.session.pools().hide_twin(arguments.attribute, arguments.data);
  }
}

void on_trim_pool(const DriverCall& call) {
  const auto& arguments = call.arguments<cuMemPoolTrimTo_params>();
  if (CUmemoryPool twin =
          call.has_succeeded() ? call.session.pools().twin_of(arguments.pool) : nullptr) {
    driver().cuMemPoolTrimTo.attempt(twin, arguments.minBytesToKeep);
  }
}

}  // namespace

std::vector<HookRow> pool_hooks() {
  return {
      {"cuMemAllocFromPoolAsync", on_allocate_from_pool},
      {"cuMemAllocAsync", on_allocate_in_stream},
      {"cuMemFreeAsync", on_free_in_stream},
      {"cuDeviceGetMemPool", on_current_pool},
      {"cuDeviceSetMemPool", on_current_pool},
      {"cuMemGetMemPool", on_current_pool},
      {"cuMemSetMemPool", on_current_pool},
      {"cuMemPoolCreate", on_create_pool},
      {"cuMemPoolDestroy", on_destroy_pool, true},
      {"cuMemPoolSetAccess", on_set_pool_access, true},
      {"cuMemPoolSetAttribute", on_set_pool_attribute, true},
      {"cuMemPoolGetAttribute", on_get_pool_attribute, true},
      {"cuMemPoolTrimTo", on_trim_pool, true},
      {"cuPointerGetAttribute", on_get_pointer_attribute, true},
      {"cuPointerGetAttributes", on_get_pointer_attributes, true},
  };
}

}  // namespace ptxstep
