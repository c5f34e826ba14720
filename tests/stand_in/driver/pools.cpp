// Stream-ordered memory. As on a GPU, a stream gets a block again as soon as it has asked to free
// it, and work that was queued before then still uses the same bytes.

#include "tests/stand_in/driver/pools.hpp"

#include <fcntl.h>

#include "tests/stand_in/driver/address_map.hpp"
#include "tests/stand_in/driver/device.hpp"
#include "tests/stand_in/driver/entry.hpp"
#include "tests/stand_in/driver/streams.hpp"

namespace ptxstep::stand_in {
namespace {

/// The file is sparse, and no part of it is handed out twice.
constexpr std::uint64_t pool_file_size = 1024 * gib;

struct Pool {
  File file = make_memory_file(pool_file_size);
  CUmemAllocationHandleType handle_types = CU_MEM_HANDLE_TYPE_NONE;
  bool is_imported = false;
  std::uint64_t next_offset = 0;
  std::map<CUmemPool_attribute, int> policies{
      {CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES, 1},
      {CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC, 1},
      {CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, 1}};
  std::map<CUmemPool_attribute, cuuint64_t> sizes{{CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 0},
                                                  {CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH, 0},
                                                  {CU_MEMPOOL_ATTR_USED_MEM_HIGH, 0}};
};

struct PoolBlock {
  std::shared_ptr<Pool> pool;
  std::uint64_t offset = 0;
  std::optional<Milestone> freed_at;
};

struct ExportedBlock {
  std::uint64_t identity = 0;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

struct Pools : Handles<CUmemoryPool, Pool> {
  CUmemoryPool default_pool = add(std::make_shared<Pool>());
  CUmemoryPool current = default_pool;
  std::map<std::uint64_t, PoolBlock> blocks;  // By address.
};

Mapping& mapping_of_block(std::uint64_t address) { return *the<AddressMap>().reach(address); }

std::uint64_t bytes_in(const Pool& pool, bool only_used) {
  std::uint64_t bytes = 0;
  for (const auto& [address, block] : the<Pools>().blocks) {
    if (block.pool.get() == &pool && !(only_used && block.freed_at)) {
      bytes += mapping_of_block(address).contents->size();
    }
  }
  return bytes;
}

void release_block(std::uint64_t address) {
  const PoolBlock& block = the<Pools>().blocks.at(address);
  if (!block.pool->is_imported) {
    ::fallocate(block.pool->file.descriptor(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                static_cast<off_t>(block.offset),
                static_cast<off_t>(mapping_of_block(address).contents->size()));
  }
  the<AddressMap>().remove(address);
  the<Pools>().blocks.erase(address);
}

void trim_pool(const Pool& pool, std::uint64_t bytes_to_keep) {
  auto& blocks = the<Pools>().blocks;
  for (auto next = blocks.begin(); next != blocks.end();) {
    const auto& [address, block] = *next++;
    if (block.pool.get() == &pool && block.freed_at && block.freed_at->is_reached() &&
        bytes_in(pool, false) > bytes_to_keep) {
      release_block(address);
    }
  }
}

std::uint64_t add_block(CUmemoryPool handle, std::uint64_t offset, std::uint64_t size) {
  const auto pool = the<Pools>().at(handle);
  const Mapping& mapping = the<AddressMap>().add_on_device(
      {.kind = Mapping::Kind::Pooled,
       .size = size,
       .contents = Pages::of_file(pool->file, offset, align_up(size, device_page_size)),
       .pool = handle});
  the<Pools>().blocks[mapping.address] = {pool, offset};
  return mapping.address;
}

std::shared_ptr<Stream> stream_for_pool(CUstream handle) {
  auto stream = stream_named(handle);
  require(!stream->capture, CUDA_ERROR_NOT_SUPPORTED);
  return stream;
}

/// Zero if the stream can have none that was freed.
std::uint64_t reuse_block(const Pool& pool, std::uint64_t size, const Stream& stream) {
  for (auto& [address, block] : the<Pools>().blocks) {
    if (block.pool.get() == &pool && block.freed_at &&
        (block.freed_at->stream.get() == &stream || block.freed_at->is_reached()) &&
        mapping_of_block(address).contents->size() == align_up(size, device_page_size)) {
      block.freed_at.reset();
      Mapping again = mapping_of_block(address);
      again.size = size;
      again.is_freed = false;
      return the<AddressMap>().add(std::move(again)).address;
    }
  }
  return 0;
}

std::uint64_t allocate_from(CUmemoryPool handle, std::uint64_t size, CUstream stream_handle) {
  const auto stream = stream_for_pool(stream_handle);
  const auto pool = the<Pools>().at(handle);
  require(!pool->is_imported);
  if (size == 0) {
    return 0;
  }
  std::uint64_t address = reuse_block(*pool, size, *stream);
  if (address == 0) {
    require(size <= the<AddressMap>().free_device_bytes(), CUDA_ERROR_OUT_OF_MEMORY);
    address = add_block(handle, pool->next_offset, size);
    pool->next_offset += align_up(size, device_page_size);
  }
  for (const auto peak : {CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH, CU_MEMPOOL_ATTR_USED_MEM_HIGH}) {
    pool->sizes[peak] =
        std::max(pool->sizes[peak], bytes_in(*pool, peak == CU_MEMPOOL_ATTR_USED_MEM_HIGH));
  }
  return address;
}

}  // namespace

void free_pooled_at_once(std::uint64_t address) {
  the<AddressMap>().starting_at(address, Mapping::Kind::Pooled);
  release_block(address);
}

std::uint64_t handle_types_of_block(std::uint64_t address) {
  return the<Pools>().blocks.at(address).pool->handle_types;
}

DRIVER_FUNCTION(cuMemPoolCreate, 2) {
  const CUmemPoolProps& properties = *call.poolProps;
  require(properties.allocType == CU_MEM_ALLOCATION_TYPE_PINNED);
  require(properties.location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
              (properties.handleTypes & ~CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) == 0,
          CUDA_ERROR_NOT_SUPPORTED);
  check_device(properties.location.id);
  *call.pool =
      the<Pools>().add(std::make_shared<Pool>(Pool{.handle_types = properties.handleTypes}));
}

DRIVER_FUNCTION(cuMemPoolDestroy, 1) {
  auto& pools = the<Pools>();
  require(call.pool != pools.default_pool);
  trim_pool(*pools.at(call.pool), 0);
  pools.remove(call.pool);
  pools.current = pools.current == call.pool ? pools.default_pool : pools.current;
}

DRIVER_FUNCTION(cuDeviceGetDefaultMemPool, 2) {
  check_device(call.dev);
  *call.pool_out = the<Pools>().default_pool;
}

DRIVER_FUNCTION(cuDeviceGetMemPool, 2) {
  check_device(call.dev);
  *call.pool = the<Pools>().current;
}

DRIVER_FUNCTION(cuDeviceSetMemPool, 2) {
  check_device(call.dev);
  require(!the<Pools>().at(call.pool)->is_imported);
  the<Pools>().current = call.pool;
}

DRIVER_FUNCTION(cuMemPoolSetAttribute, 3) {
  const auto pool = the<Pools>().at(call.pool);
  if (pool->sizes.contains(call.attr)) {
    pool->sizes[call.attr] = *static_cast<const cuuint64_t*>(call.value);
  } else {
    require(pool->policies.contains(call.attr));
    pool->policies[call.attr] = *static_cast<const int*>(call.value);
  }
}

DRIVER_FUNCTION(cuMemPoolGetAttribute, 3) {
  const auto pool = the<Pools>().at(call.pool);
  if (pool->sizes.contains(call.attr)) {
    *static_cast<cuuint64_t*>(call.value) = pool->sizes[call.attr];
  } else if (call.attr == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT ||
             call.attr == CU_MEMPOOL_ATTR_USED_MEM_CURRENT) {
    *static_cast<cuuint64_t*>(call.value) =
        bytes_in(*pool, call.attr == CU_MEMPOOL_ATTR_USED_MEM_CURRENT);
  } else {
    require(pool->policies.contains(call.attr));
    *static_cast<int*>(call.value) = pool->policies[call.attr];
  }
}

// A pool is always open to its own device, and there is no other.
DRIVER_FUNCTION(cuMemPoolSetAccess, 3) {
  the<Pools>().at(call.pool);
  for (const CUmemAccessDesc& access : std::span(call.map, call.count)) {
    check_device(access.location.id);
    require(access.flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  }
}

DRIVER_FUNCTION(cuMemPoolGetAccess, 3) {
  the<Pools>().at(call.memPool);
  check_device(call.location->id);
  *call.flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
}

DRIVER_FUNCTION(cuMemPoolTrimTo, 2) { trim_pool(*the<Pools>().at(call.pool), call.minBytesToKeep); }

STREAM_FUNCTION(cuMemAllocAsync, 3) {
  *call.dptr = allocate_from(the<Pools>().current, call.bytesize, call.hStream);
}

STREAM_FUNCTION(cuMemAllocFromPoolAsync, 4) {
  *call.dptr = allocate_from(call.pool, call.bytesize, call.hStream);
}

STREAM_FUNCTION(cuMemFreeAsync, 2) {
  const auto stream = stream_for_pool(call.hStream);
  if (call.dptr == 0) {
    return;
  }
  stream->wait_for_room();
  the<AddressMap>().starting_at(call.dptr, Mapping::Kind::Pooled).is_freed = true;
  PoolBlock& block = the<Pools>().blocks.at(call.dptr);
  block.freed_at = stream->enqueue(NoWork{});
  stream->enqueue(Bookkeeping{
      [pool = block.pool] { trim_pool(*pool, pool->sizes[CU_MEMPOOL_ATTR_RELEASE_THRESHOLD]); }});
}

DRIVER_FUNCTION(cuMemPoolExportToShareableHandle, 4) {
  const auto pool = the<Pools>().at(call.pool);
  require(call.handleType == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR &&
          pool->handle_types == call.handleType);
  *static_cast<int*>(call.handle_out) = ::fcntl(pool->file.descriptor(), F_DUPFD_CLOEXEC, 0);
}

DRIVER_FUNCTION(cuMemPoolImportFromShareableHandle, 4) {
  require(call.handleType == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  const auto descriptor = static_cast<int>(reinterpret_cast<std::intptr_t>(call.handle));
  *call.pool_out = the<Pools>().add(
      std::make_shared<Pool>(Pool{.file = duplicate_descriptor(descriptor), .is_imported = true}));
}

DRIVER_FUNCTION(cuMemPoolExportPointer, 2) {
  const Mapping& mapping = the<AddressMap>().starting_at(call.ptr, Mapping::Kind::Pooled);
  const PoolBlock& block = the<Pools>().blocks.at(call.ptr);
  require(block.pool->handle_types != CU_MEM_HANDLE_TYPE_NONE);
  *call.shareData_out = {};
  store(std::as_writable_bytes(std::span(call.shareData_out, 1)), 0,
        ExportedBlock{identity_of(block.pool->file), block.offset, mapping.size});
}

DRIVER_FUNCTION(cuMemPoolImportPointer, 3) {
  const auto pool = the<Pools>().at(call.pool);
  const auto exported = load<ExportedBlock>(std::as_bytes(std::span(call.shareData, 1)));
  require(pool->is_imported && exported.identity == identity_of(pool->file));
  *call.ptr_out = add_block(call.pool, exported.offset, exported.size);
}

}  // namespace ptxstep::stand_in
