#include <fstream>

#include "capture/guest/session.hpp"

namespace ptxstep {
namespace {

template <typename Pointer>
DeviceAddress as_address(Pointer pointer) {
  return {std::bit_cast<std::uint64_t>(pointer)};
}

/// Returns an entry for memory that is freed with the current context.
MemoryMap::Entry entry_in_context(const DriverCall& call, DeviceAddress address, std::uint64_t size,
                                  MemoryKind kind, MemorySource source) {
  const GpuContext& context = call.session.streams().context_of(call.data.context);
  return {{.address = address,
           .size = size,
           .kind = kind,
           .source = source,
           .device = kind == MemoryKind::Device ? context.device : Allocation::on_host},
          &context};
}

void add_plain_memory(const DriverCall& call, CUdeviceptr address, std::uint64_t size) {
  MemoryMap::Entry entry =
      entry_in_context(call, {address}, size, MemoryKind::Device, MemorySource::Plain);
  // The driver gives no IPC handle after a fault, but a handle that was taken earlier still opens.
  const RelaxedCapture relaxed;
  if (CUipcMemHandle handle{};
      call.session.watch().is_post_mortem() &&
      driver().cuIpcGetMemHandle.attempt(&handle, address) == CUDA_SUCCESS) {
    entry.handle = to_bytes(std::as_bytes(std::span(&handle, 1)));
  }
  call.session.add_memory(std::move(entry));
}

void on_allocate(const DriverCall& call) {
  if (call.has_succeeded()) {
    const auto& arguments = call.arguments<cuMemAlloc_v2_params>();
    add_plain_memory(call, *arguments.dptr, arguments.bytesize);
  }
}

void on_allocate_pitched(const DriverCall& call) {
  if (call.has_succeeded()) {
    const auto& arguments = call.arguments<cuMemAllocPitch_v2_params>();
    add_plain_memory(call, *arguments.dptr, *arguments.pPitch * arguments.Height);
  }
}

template <typename Arguments, auto result>
void on_allocate_for_host(const DriverCall& call) {
  if (call.has_succeeded()) {
    const auto& arguments = call.arguments<Arguments>();
    const bool is_managed = std::is_same_v<Arguments, cuMemAllocManaged_params>;
    call.session.add_memory(entry_in_context(
        call, as_address(*(arguments.*result)), arguments.bytesize,
        is_managed ? MemoryKind::Managed : MemoryKind::PinnedHost, MemorySource::Host));
  }
}

/// Whether the host address lies in a mapping that other processes can share.
bool is_shared_mapping(DeviceAddress address) {
  std::ifstream maps("/proc/self/maps");
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  char dash = 0;
  std::string permissions;
  std::string rest;
  while (maps >> std::hex >> begin >> dash >> end >> permissions && std::getline(maps, rest)) {
    if (begin <= address.value && address.value < end) {
      return permissions.ends_with('s');
    }
  }
  return false;
}

void on_register(const DriverCall& call) {
  if (!call.has_succeeded()) {
    return;
  }
  const auto& arguments = call.arguments<cuMemHostRegister_v2_params>();
  // Reading another device's registers can change its state.
  const bool is_a_device = (arguments.Flags & CU_MEMHOSTREGISTER_IOMEMORY) != 0;
  MemoryMap::Entry entry =
      entry_in_context(call, as_address(arguments.p), arguments.bytesize, MemoryKind::PinnedHost,
                       is_a_device ? MemorySource::Unreadable : MemorySource::Registered);
  entry.allocation.is_shared = is_a_device || (call.session.watch().triggers.hang &&
                                               is_shared_mapping(entry.allocation.address));
  call.session.add_memory(std::move(entry));
}

template <typename Arguments, auto result>
void on_import(const DriverCall& call) {
  const auto& arguments = call.arguments<Arguments>();
  CUdeviceptr start = 0;
  std::size_t size = 0;
  if (!call.has_succeeded() || arguments.*result == nullptr ||
      driver().cuMemGetAddressRange.attempt(&start, &size, *(arguments.*result)) != CUDA_SUCCESS) {
    return;
  }
  const DeviceAddress address{*(arguments.*result)};
  MemoryMap::Entry entry = entry_in_context(call, address, start + size - address.value,
                                            MemoryKind::Device, MemorySource::External);
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL;
  void* value = &entry.allocation.device;
  driver().cuPointerGetAttributes.attempt(1, &attribute, &value, address.value);
  entry.allocation.is_shared = true;
  if constexpr (requires { arguments.handle; }) {
    entry.handle = to_bytes(std::as_bytes(std::span(&arguments.handle, 1)));
  }
  call.session.add_memory(std::move(entry));
}

template <typename Arguments, auto address>
void on_share(const DriverCall& call) {
  if (call.has_succeeded()) {
    call.session.memory().change({call.arguments<Arguments>().*address}, 1,
                                 [](Allocation& allocation) { allocation.is_shared = true; });
  }
}

template <typename Arguments, auto address>
void on_free(const DriverCall& call) {
  if (!call.is_entering()) {
    return;
  }
  Session& session = call.session;
  const DeviceAddress freed = as_address(call.arguments<Arguments>().*address);
  const std::optional<MemoryMap::Entry> entry = session.memory().entry_holding(freed);
  if (!entry || entry->allocation.address != freed) {
    return;
  }
  take_turn(call, {});
  // The driver waits for the GPU before it frees these kinds of memory. Waiting here first finds a
  // fault while the memory still exists.
  if (session.watch().is_post_mortem() && (entry->allocation.source == MemorySource::Plain ||
                                           entry->allocation.source == MemorySource::Host)) {
    session.wait_for_launches(longest_wait_before_a_free, entry->context);
  }
  session.remove_memory(freed, 1);
  session.wait_for_backups_of(freed);
}

/// Asks for exportable memory where the driver supports it. The program cannot tell the difference.
void on_create_memory(const DriverCall& call) {
  const auto& arguments = call.arguments<cuMemCreate_params>();
  if (!call.is_entering() || arguments.prop == nullptr) {
    return;
  }
  auto properties = std::make_shared<CUmemAllocationProp>(*arguments.prop);
  const bool is_on_gpu = properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
  int can_export = 0;
  driver().cuDeviceGetAttribute.attempt(
      &can_export, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED,
      is_on_gpu ? properties->location.id : 0);
  const bool is_changed =
      call.session.watch().is_post_mortem() && can_export != 0 &&
      properties->requestedHandleTypes == CU_MEM_HANDLE_TYPE_NONE &&
      properties->type == CU_MEM_ALLOCATION_TYPE_PINNED && properties->allocFlags.usage == 0 &&
      (is_on_gpu || properties->location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA) &&
      Subscription::can_change_arguments();
  call.on_return = [&memory = call.session.physical_memory(), handle = arguments.handle, properties,
                    is_changed](CUresult result) {
    if (result == CUDA_SUCCESS) {
      memory.add(*handle, properties->location, {.has_added_handle_type = is_changed});
    }
  };
  if (is_changed) {
    properties->requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    call.changeable_arguments<cuMemCreate_params>().prop = properties.get();
  }
}

void on_get_properties(const DriverCall& call) {
  const auto& arguments = call.arguments<cuMemGetAllocationPropertiesFromHandle_params>();
  if (call.has_succeeded() &&
      call.session.physical_memory().find(arguments.handle).has_added_handle_type) {
    arguments.prop->requestedHandleTypes = CU_MEM_HANDLE_TYPE_NONE;
  }
}

void on_import_memory(const DriverCall& call) {
  if (!call.has_succeeded()) {
    return;
  }
  const auto handle = *call.arguments<cuMemImportFromShareableHandle_params>().handle;
  CUmemAllocationProp properties{};
  // A multicast object has no properties, so this may fail.
  driver().cuMemGetAllocationPropertiesFromHandle.attempt(&properties, handle);
  call.session.physical_memory().add(handle, properties.location, {.is_shared = true});
}

void on_create_multicast(const DriverCall& call) {
  if (call.has_succeeded()) {
    call.session.physical_memory().add(*call.arguments<cuMulticastCreate_params>().mcHandle, {},
                                       {.is_shared = true});
  }
}

void on_export_memory(const DriverCall& call) {
  if (!call.has_succeeded()) {
    return;
  }
  const std::uint64_t id = call.session.physical_memory().share(
      call.arguments<cuMemExportToShareableHandle_params>().handle);
  call.session.memory().change({}, UINT64_MAX, [&](Allocation& allocation) {
    allocation.is_shared = allocation.is_shared || (id != 0 && allocation.physical == id);
  });
}

void on_map(const DriverCall& call) {
  if (!call.has_succeeded()) {
    return;
  }
  const auto& arguments = call.arguments<cuMemMap_params>();
  PhysicalMemory& all = call.session.physical_memory();
  const PhysicalMemory::Piece piece = all.find(arguments.handle);
  const bool is_on_gpu = piece.location.type == CU_MEM_LOCATION_TYPE_DEVICE;
  const bool is_known = piece.location.type != CU_MEM_LOCATION_TYPE_INVALID;
  // No GPU can access a new mapping until the program calls cuMemSetAccess.
  call.session.add_memory({{.address = {arguments.ptr},
                            .size = arguments.size,
                            .kind = is_on_gpu ? MemoryKind::Device : MemoryKind::PinnedHost,
                            .source = is_known ? MemorySource::Mapping : MemorySource::Unreadable,
                            .device = is_on_gpu ? piece.location.id : Allocation::on_host,
                            .is_shared = piece.is_shared,
                            .reservation = all.reservation_at(arguments.ptr),
                            .physical = piece.id,
                            .physical_offset = arguments.offset,
                            .open_to = 0}});
}

void on_set_access(const DriverCall& call) {
  const auto& arguments = call.arguments<cuMemSetAccess_params>();
  if (arguments.desc == nullptr || (!call.is_entering() && !call.has_succeeded())) {
    return;
  }
  // Access is recorded as revoked before the driver call, and as granted only after it.
  const auto held = call.session.hold_off_reading();
  for (const CUmemAccessDesc& access : std::span(arguments.desc, arguments.count)) {
    const bool opens = access.flags != CU_MEM_ACCESS_FLAGS_PROT_NONE;
    if (access.location.type == CU_MEM_LOCATION_TYPE_DEVICE && opens != call.is_entering()) {
      const std::uint64_t bit = std::uint64_t{1}
                                << (static_cast<unsigned>(access.location.id) % 64);
      call.session.memory().change({arguments.ptr}, arguments.size, [&](Allocation& mapping) {
        mapping.open_to = opens ? mapping.open_to | bit : mapping.open_to & ~bit;
      });
    }
  }
}

void on_unmap(const DriverCall& call) {
  if (call.is_entering()) {
    const auto& arguments = call.arguments<cuMemUnmap_params>();
    take_turn(call, {});
    call.session.remove_memory({arguments.ptr}, arguments.size);
  }
}

void on_reserve(const DriverCall& call) {
  if (call.has_succeeded()) {
    const auto& arguments = call.arguments<cuMemAddressReserve_params>();
    call.session.physical_memory().add_reservation(*arguments.ptr, arguments.size);
  }
}

/// The call does not say which addresses it unmaps, so all graphics memory is dropped. A program
/// asks for the addresses again after each mapping.
void on_unmap_graphics(const DriverCall& call) {
  if (call.is_entering()) {
    take_turn(call, {});
    const auto held = call.session.hold_off_reading();
    call.session.memory().remove_if([](const MemoryMap::Entry& entry) {
      return entry.allocation.source == MemorySource::Graphics;
    });
  }
}

void on_get_graphics_pointer(const DriverCall& call) {
  const auto& arguments = call.arguments<cuGraphicsResourceGetMappedPointer_v2_params>();
  if (call.has_succeeded() && arguments.pDevPtr != nullptr && arguments.pSize != nullptr) {
    call.session.add_memory(entry_in_context(call, {*arguments.pDevPtr}, *arguments.pSize,
                                             MemoryKind::Device, MemorySource::Graphics));
  }
}

}  // namespace

std::vector<HookRow> memory_hooks() {
  return {
      {"cuMemAlloc_v2", on_allocate},
      {"cuMemAllocPitch_v2", on_allocate_pitched},
      PTXSTEP_HOOK_ON(cuMemAllocManaged, on_allocate_for_host, dptr),
      PTXSTEP_HOOK_ON(cuMemAllocHost_v2, on_allocate_for_host, pp),
      PTXSTEP_HOOK_ON(cuMemHostAlloc, on_allocate_for_host, pp),
      {"cuMemHostRegister_v2", on_register},
      PTXSTEP_HOOK_ON(cuIpcOpenMemHandle_v2, on_import, pdptr),
      PTXSTEP_HOOK_ON(cuMemPoolImportPointer, on_import, ptr_out),
      PTXSTEP_HOOK_ON(cuExternalMemoryGetMappedBuffer, on_import, devPtr),
      PTXSTEP_HOOK_ON(cuIpcGetMemHandle, on_share, dptr),
      PTXSTEP_HOOK_ON(cuMemPoolExportPointer, on_share, ptr),
      PTXSTEP_HOOK_ON(cuMemFree_v2, on_free, dptr),
      PTXSTEP_HOOK_ON(cuMemFreeHost, on_free, p),
      PTXSTEP_HOOK_ON(cuMemHostUnregister, on_free, p),
      PTXSTEP_HOOK_ON(cuIpcCloseMemHandle, on_free, dptr),
      {"cuGraphicsResourceGetMappedPointer_v2", on_get_graphics_pointer},
      {"cuGraphicsUnmapResources", on_unmap_graphics},

      {"cuMemAddressReserve", on_reserve},
      {"cuMemCreate", on_create_memory},
      {"cuMemGetAllocationPropertiesFromHandle", on_get_properties, true},
      {"cuMemImportFromShareableHandle", on_import_memory},
      {"cuMemExportToShareableHandle", on_export_memory},
      {"cuMulticastCreate", on_create_multicast},
      {"cuMemMap", on_map},
      {"cuMemSetAccess", on_set_access},
      {"cuMemUnmap", on_unmap},
  };
}

}  // namespace ptxstep
