// Plain, pinned and managed memory.

#include "tests/stand_in/driver/address_map.hpp"
#include "tests/stand_in/driver/device.hpp"
#include "tests/stand_in/driver/entry.hpp"
#include "tests/stand_in/driver/pools.hpp"
#include "tests/stand_in/driver/stream_capture.hpp"

namespace ptxstep::stand_in {
namespace {

void begin_allocation(std::uint64_t size) {
  refuse_during_strict_capture(*working_context());
  require(size != 0);
  require(size <= the<AddressMap>().free_device_bytes(), CUDA_ERROR_OUT_OF_MEMORY);
}

std::shared_ptr<Pages> allocate_on_host(Mapping::Kind kind, std::uint64_t size) {
  begin_allocation(size);
  auto pages = Pages::zeros(size);
  the<AddressMap>().add(
      {.kind = kind, .address = pages->address(), .size = size, .contents = pages});
  return pages;
}

void wait_before_freeing() {
  const auto context = working_context();
  refuse_during_strict_capture(*context);
  wait_for(*context, all_work_in(*context));
}

void free_allocation(std::uint64_t address, Mapping::Kind kind) {
  the<AddressMap>().starting_at(address, kind);
  the<AddressMap>().remove(address);
}

}  // namespace

DRIVER_FUNCTION(cuMemGetInfo, 2) {
  working_context();
  set_if_asked(call.free, the<AddressMap>().free_device_bytes());
  set_if_asked(call.total, device_memory_size);
}

std::uint64_t allocate_on_device(std::uint64_t size) {
  begin_allocation(size);
  const std::uint64_t extent = align_up(size, device_page_size);
  const auto physical = std::make_shared<PhysicalMemory>(PhysicalMemory{make_memory_file(extent)});
  return the<AddressMap>()
      .add_on_device({.size = size,
                      .contents = Pages::of_file(physical->file, 0, extent),
                      .physical = physical})
      .address;
}

DRIVER_FUNCTION(cuMemAlloc, 2) { *call.dptr = allocate_on_device(call.bytesize); }

DRIVER_FUNCTION(cuMemAllocManaged, 3) {
  *call.dptr = allocate_on_host(Mapping::Kind::Managed, call.bytesize)->address();
}

DRIVER_FUNCTION(cuMemFree, 1) {
  if (call.dptr == 0) {
    working_context();
    return;
  }
  wait_before_freeing();
  const Mapping* mapping = the<AddressMap>().find(call.dptr);
  require(mapping != nullptr);
  if (mapping->kind == Mapping::Kind::Pooled) {
    free_pooled_at_once(call.dptr);
  } else {
    free_allocation(call.dptr, mapping->kind == Mapping::Kind::Managed ? Mapping::Kind::Managed
                                                                       : Mapping::Kind::Plain);
  }
}

DRIVER_FUNCTION(cuMemAllocHost, 2) {
  *call.pp = allocate_on_host(Mapping::Kind::Pinned, call.bytesize)->data();
}

DRIVER_FUNCTION(cuMemHostAlloc, 3) {
  *call.pp = allocate_on_host(Mapping::Kind::Pinned, call.bytesize)->data();
}

DRIVER_FUNCTION(cuMemFreeHost, 1) {
  wait_before_freeing();
  free_allocation(reinterpret_cast<std::uint64_t>(call.p), Mapping::Kind::Pinned);
}

DRIVER_FUNCTION(cuMemHostRegister, 3) {
  begin_allocation(call.bytesize);
  const auto address = reinterpret_cast<std::uint64_t>(call.p);
  require(address != 0);
  require(!the<AddressMap>().overlaps_pages(address, call.bytesize),
          CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  the<AddressMap>().add({.kind = Mapping::Kind::Registered,
                         .address = address,
                         .size = call.bytesize,
                         .contents = Pages::borrow(address, call.bytesize)});
}

DRIVER_FUNCTION(cuMemHostUnregister, 1) {
  wait_before_freeing();
  const auto address = reinterpret_cast<std::uint64_t>(call.p);
  require(the<AddressMap>().find(address) != nullptr, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
  free_allocation(address, Mapping::Kind::Registered);
}

DRIVER_FUNCTION(cuMemHostGetDevicePointer, 3) {
  working_context();
  const auto address = reinterpret_cast<std::uint64_t>(call.p);
  const Mapping* mapping = the<AddressMap>().find(address);
  require(mapping != nullptr && mapping->is_on_host());
  *call.pdptr = address;
}

}  // namespace ptxstep::stand_in
