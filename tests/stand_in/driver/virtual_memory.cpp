// Memory that the program maps itself. Its handles belong to no context, so they outlast a fault.

#include <fcntl.h>

#include "tests/stand_in/driver/address_map.hpp"
#include "tests/stand_in/driver/device.hpp"
#include "tests/stand_in/driver/entry.hpp"

namespace ptxstep::stand_in {
namespace {

using PhysicalMemories = Handles<CUmemGenericAllocationHandle, PhysicalMemory>;

struct Reservations : std::map<std::uint64_t, std::shared_ptr<Pages>> {};

CUmemGenericAllocationHandle retain_handle(const std::shared_ptr<PhysicalMemory>& memory) {
  ++memory->handles;
  return the<PhysicalMemories>().add(memory);
}

/// They must fill the range.
std::vector<Mapping*> mapped_pieces(std::uint64_t address, std::uint64_t size) {
  std::vector<Mapping*> pieces;
  std::uint64_t at = address;
  for (; at < address + size; at += pieces.back()->size) {
    pieces.push_back(&the<AddressMap>().starting_at(at, Mapping::Kind::Mapped));
  }
  require(at == address + size);
  return pieces;
}

void set_host_access(const Mapping& piece, bool is_open) {
  auto* const place = std::bit_cast<void*>(piece.address);
  is_open ? piece.contents->show_at(place) : hide_pages(place, piece.size);
}

}  // namespace

DRIVER_FUNCTION(cuMemGetAllocationGranularity, 3) { *call.granularity = device_page_size; }

DRIVER_FUNCTION(cuMemAddressReserve, 5) {
  require(call.size != 0 && call.size % device_page_size == 0 && call.addr % device_page_size == 0);
  const auto pages = Pages::reserve(
      call.size, std::max<std::uint64_t>(call.alignment, device_page_size), call.addr);
  the<Reservations>()[pages->address()] = pages;
  *call.ptr = pages->address();
}

DRIVER_FUNCTION(cuMemAddressFree, 2) {
  const auto found = the<Reservations>().find(call.ptr);
  require(found != the<Reservations>().end() && found->second->size() == call.size &&
          !the<AddressMap>().overlaps_pages(call.ptr, call.size));
  the<Reservations>().erase(found);
}

DRIVER_FUNCTION(cuMemCreate, 4) {
  require(call.size != 0 && call.size % device_page_size == 0 &&
          call.prop->type == CU_MEM_ALLOCATION_TYPE_PINNED);
  require((call.prop->requestedHandleTypes & ~CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) == 0,
          CUDA_ERROR_NOT_SUPPORTED);
  check_device(call.prop->location.id);
  require(call.size <= the<AddressMap>().free_device_bytes(), CUDA_ERROR_OUT_OF_MEMORY);
  *call.handle = retain_handle(
      std::make_shared<PhysicalMemory>(PhysicalMemory{make_memory_file(call.size), *call.prop}));
}

DRIVER_FUNCTION(cuMemRetainAllocationHandle, 2) {
  const Mapping* mapping = the<AddressMap>().find(reinterpret_cast<std::uint64_t>(call.addr));
  require(mapping != nullptr && mapping->kind == Mapping::Kind::Mapped);
  *call.handle = retain_handle(mapping->physical);
}

DRIVER_FUNCTION(cuMemRelease, 1) {
  if (--the<PhysicalMemories>().at(call.handle)->handles == 0) {
    the<PhysicalMemories>().remove(call.handle);
  }
}

DRIVER_FUNCTION(cuMemGetAllocationPropertiesFromHandle, 2) {
  *call.prop = the<PhysicalMemories>().at(call.handle)->properties;
}

DRIVER_FUNCTION(cuMemMap, 5) {
  const auto memory = the<PhysicalMemories>().at(call.handle);
  require(call.offset == 0 && call.size == memory->file.size(), CUDA_ERROR_NOT_SUPPORTED);
  const auto after = the<Reservations>().upper_bound(call.ptr);
  require(after != the<Reservations>().begin() && call.ptr % device_page_size == 0);
  const auto& [start, reservation] = *std::prev(after);
  require(fits_within(call.ptr - start, call.size, reservation->size()) &&
          !the<AddressMap>().overlaps_pages(call.ptr, call.size));
  the<AddressMap>().add({.kind = Mapping::Kind::Mapped,
                         .address = call.ptr,
                         .size = call.size,
                         .contents = Pages::of_file(memory->file, 0, call.size),
                         .reservation = reservation,
                         .physical = memory,
                         .is_open = false});
}

DRIVER_FUNCTION(cuMemUnmap, 2) {
  for (const Mapping* piece : mapped_pieces(call.ptr, call.size)) {
    set_host_access(*piece, false);
    the<AddressMap>().remove(piece->address);
  }
}

DRIVER_FUNCTION(cuMemSetAccess, 4) {
  for (Mapping* piece : mapped_pieces(call.ptr, call.size)) {
    for (const CUmemAccessDesc& access : std::span(call.desc, call.count)) {
      // The executor has no memory that is only to be read.
      require(access.flags != CU_MEM_ACCESS_FLAGS_PROT_READ, CUDA_ERROR_NOT_SUPPORTED);
      const bool is_open = access.flags != CU_MEM_ACCESS_FLAGS_PROT_NONE;
      if (access.location.type == CU_MEM_LOCATION_TYPE_DEVICE) {
        the<AddressMap>().set_open(*piece, is_open);
      } else {
        require(piece->is_on_host(), CUDA_ERROR_NOT_SUPPORTED);
        set_host_access(*piece, is_open);
      }
    }
  }
}

DRIVER_FUNCTION(cuMemGetAccess, 3) {
  const Mapping* mapping = the<AddressMap>().find(call.ptr);
  require(mapping != nullptr && call.location->type == CU_MEM_LOCATION_TYPE_DEVICE);
  // The real driver too calls all other memory closed.
  *call.flags = mapping->kind == Mapping::Kind::Mapped && mapping->is_open
                    ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
                    : CU_MEM_ACCESS_FLAGS_PROT_NONE;
}

DRIVER_FUNCTION(cuMemExportToShareableHandle, 4) {
  const auto memory = the<PhysicalMemories>().at(call.handle);
  require(call.handleType == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR &&
          memory->properties.requestedHandleTypes == call.handleType);
  *static_cast<int*>(call.shareableHandle) = ::fcntl(memory->file.descriptor(), F_DUPFD_CLOEXEC, 0);
}

DRIVER_FUNCTION(cuMemImportFromShareableHandle, 3) {
  require(call.shHandleType == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  const auto descriptor = static_cast<int>(reinterpret_cast<std::intptr_t>(call.osHandle));
  *call.handle = retain_handle(std::make_shared<PhysicalMemory>(PhysicalMemory{
      duplicate_descriptor(descriptor),
      {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}}}));
}

}  // namespace ptxstep::stand_in
