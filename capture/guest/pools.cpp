#include "capture/guest/pools.hpp"

namespace ptxstep {
namespace {

int count_gpus() {
  int count = 0;
  driver().cuDeviceGetCount.attempt(&count);
  return count;
}

/// Returns the properties of `pool` if it is a GPU's default pool, and otherwise empty ones.
CUmemPoolProps default_pool_properties(CUmemoryPool pool) {
  for (int device = 0; device < count_gpus(); ++device) {
    CUmemoryPool its_own = nullptr;
    if (driver().cuDeviceGetDefaultMemPool.attempt(&its_own, device) == CUDA_SUCCESS &&
        its_own == pool) {
      return {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
              .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
    }
  }
  return {};
}

void copy_pool_settings(CUmemoryPool from, CUmemoryPool to, int owner) {
  for (const auto attribute :
       {CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES,
        CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC,
        CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES}) {
    std::uint64_t value = 0;
    if (driver().cuMemPoolGetAttribute.attempt(from, attribute, &value) == CUDA_SUCCESS) {
      driver().cuMemPoolSetAttribute.attempt(to, attribute, &value);
    }
  }
  for (int device = 0; device < count_gpus(); ++device) {
    CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, device}};
    if (device != owner && driver().cuMemPoolGetAccess.attempt(&access.flags, from,
                                                               &access.location) == CUDA_SUCCESS) {
      driver().cuMemPoolSetAccess.attempt(to, &access, 1);
    }
  }
}

Bytes export_pool_pointer(DeviceAddress address) {
  CUmemPoolPtrExportData data{};
  return driver().cuMemPoolExportPointer.attempt(&data, address.value) == CUDA_SUCCESS
             ? to_bytes(std::as_bytes(std::span(&data, 1)))
             : Bytes();
}

}  // namespace

CUmemoryPool ExportablePool::handle() const {
  const std::lock_guard lock(mutex_);
  return handle_;
}

void ExportablePool::destroy() {
  const std::lock_guard lock(mutex_);
  if (is_twin_) {
    driver().cuMemPoolDestroy.attempt(handle_);
  }
  handle_ = nullptr;
}

Bytes ExportablePool::export_before_free(const Allocation& allocation) {
  constexpr std::uint64_t block_size = 32 * mib;
  constexpr std::size_t max_blocks = 4;
  const std::lock_guard lock(mutex_);
  // The block may be far larger than the allocation, if a large one was there before.
  std::uint64_t reserved = 0;
  if (handle_ == nullptr ||
      driver().cuMemPoolGetAttribute.attempt(handle_, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT,
                                             &reserved) != CUDA_SUCCESS) {
    return {};
  }
  std::set<std::uint64_t> blocks = exported_blocks_;
  for (std::uint64_t block = allocation.address.value / block_size;
       block * block_size < allocation.end().value; ++block) {
    blocks.insert(block);
  }
  if (blocks != exported_blocks_ && reserved > max_blocks * block_size) {
    return {};
  }
  exported_blocks_ = std::move(blocks);
  return export_pool_pointer(allocation.address);
}

Message ExportablePool::export_allocation(DeviceAddress address, Bytes handle) const {
  const std::lock_guard lock(mutex_);
  if (handle_ == nullptr) {
    throw SystemError("its pool has been destroyed");
  }
  int descriptor = -1;
  driver().cuMemPoolExportToShareableHandle(&descriptor, handle_,
                                            CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
  Message message{
      {{"route", "pool"}, {"offset", 0}, {"pool", std::bit_cast<std::uint64_t>(handle_)}},
      handle.empty() ? export_pool_pointer(address) : std::move(handle),
      File(descriptor, "a pool")};
  if (message.payload.empty()) {
    throw SystemError("the driver would not export it from its pool");
  }
  return message;
}

void Pools::add(CUmemoryPool pool, const CUmemPoolProps& properties) {
  const std::lock_guard lock(mutex_);
  pools_[pool] = {properties};
}

void Pools::remove(CUmemoryPool pool) {
  const std::lock_guard lock(mutex_);
  if (const auto known = pools_.extract(pool); known && known.mapped().stand_in) {
    known.mapped().stand_in->destroy();
  }
}

std::shared_ptr<ExportablePool> Pools::stand_in_for(CUmemoryPool pool) {
  const std::lock_guard lock(mutex_);
  if (!pools_.contains(pool)) {
    pools_[pool] = {default_pool_properties(pool)};
  }
  Known& known = pools_.at(pool);
  if (std::exchange(known.has_tried, true) ||
      known.properties.location.type != CU_MEM_LOCATION_TYPE_DEVICE ||
      known.properties.allocType != CU_MEM_ALLOCATION_TYPE_PINNED) {
    return known.stand_in;
  }
  CUmemPoolProps properties = known.properties;
  properties.handleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  CUmemoryPool twin = nullptr;
  if ((known.properties.handleTypes & properties.handleTypes) != 0) {
    known.stand_in = std::make_shared<ExportablePool>(pool, false);
  } else if (known.properties.handleTypes == CU_MEM_HANDLE_TYPE_NONE &&
             driver().cuMemPoolCreate.attempt(&twin, &properties) == CUDA_SUCCESS) {
    copy_pool_settings(pool, twin, properties.location.id);
    known.stand_in = std::make_shared<ExportablePool>(twin, true);
  }
  return known.stand_in;
}

CUmemoryPool Pools::twin_of(CUmemoryPool pool) {
  const std::lock_guard lock(mutex_);
  const auto found = pools_.find(pool);
  const ExportablePool* stand_in = found == pools_.end() ? nullptr : found->second.stand_in.get();
  return stand_in && stand_in->is_twin() ? stand_in->handle() : nullptr;
}

void Pools::hide_twin(CUpointer_attribute attribute, void* value) {
  if (attribute != CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE) {
    return;
  }
  CUmemoryPool& named = *static_cast<CUmemoryPool*>(value);
  const std::lock_guard lock(mutex_);
  for (const auto& [pool, known] : pools_) {
    if (known.stand_in && known.stand_in->handle() == named) {
      named = pool;
    }
  }
}

void Pools::mirror_settings(CUmemoryPool pool) {
  if (CUmemoryPool twin = twin_of(pool)) {
    const std::lock_guard lock(mutex_);
    copy_pool_settings(pool, twin, pools_.at(pool).properties.location.id);
  }
}

}  // namespace ptxstep
