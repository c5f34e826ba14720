#include "capture/inject/driver_guest.hpp"

#include <array>
#include <chrono>
#include <thread>

#include "harness/gpu/address_space.hpp"

namespace ptxstep {
namespace {

/// Between cuMemMap and cuMemSetAccess, memory is there and cannot be read.
bool is_closed_to(CUdevice device, std::uint64_t address) {
  // The driver says that all memory is closed, unless the program mapped it itself.
  CUmemGenericAllocationHandle memory = 0;
  if (driver().cuMemRetainAllocationHandle.attempt(&memory, std::bit_cast<void*>(address)) !=
      CUDA_SUCCESS) {
    return false;
  }
  driver().cuMemRelease.attempt(memory);
  const CUmemLocation location{CU_MEM_LOCATION_TYPE_DEVICE, device};
  unsigned long long access = 0;
  return driver().cuMemGetAccess.attempt(&access, &location, address) == CUDA_SUCCESS &&
         access == CU_MEM_ACCESS_FLAGS_PROT_NONE;
}

std::optional<AddressRange> mapping_at(std::uint64_t address) {
  CUdeviceptr base = 0;
  std::size_t size = 0;
  if (driver().cuMemGetAddressRange.attempt(&base, &size, address) != CUDA_SUCCESS || size == 0) {
    return std::nullopt;
  }
  return AddressRange{base, base + size};
}

/// A program that maps memory itself may lay one array across many mappings of one reservation.
AddressRange with_adjoining_mappings(AddressRange range, const AddressRange& reservation,
                                     CUdevice owner) {
  const auto neighbour_at = [&](std::uint64_t address) {
    const bool is_inside = address >= reservation.begin && address < reservation.end;
    return is_inside && !is_closed_to(owner, address) ? mapping_at(address) : std::nullopt;
  };
  while (const auto before = neighbour_at(range.begin - 1)) {
    range.begin = before->begin;
  }
  while (const auto after = neighbour_at(range.end)) {
    range.end = after->end;
  }
  return range;
}

}  // namespace

void ProgramAddresses::add_allocation(std::uint64_t address, std::uint64_t size) {
  forget_details();
  allocations_[{address}] = size;
  add_stretch(address, size);
}

void ProgramAddresses::remove_allocations(std::uint64_t address, std::uint64_t size) {
  forget_details();
  const auto first = allocations_.lower_bound({address});
  const auto end = allocations_.lower_bound({std::max(address, address + size)});
  for (auto each = first; each != end; ++each) {
    stored_pointers_.set(each->first, each->second, {});
  }
  allocations_.erase(first, end);
}

void ProgramAddresses::add_upload(DeviceAddress address, ByteSpan bytes, CUdevice device) {
  // Larger copies are of data, and searching them would slow the program down.
  const ByteSpan searched = bytes.size() <= mib ? bytes : ByteSpan();
  const std::size_t first_word = std::min(searched.size(), -address.value % sizeof(DeviceAddress));
  std::vector<DeviceAddress> targets;
  for (const DeviceAddress word : words_within_stretches(searched.subspan(first_word))) {
    const Allocation* target = find(word, device);
    targets.push_back(target ? target->address : word);
  }
  stored_pointers_.set(address, bytes.size(), std::move(targets));
}

void ProgramAddresses::add_stretch(std::uint64_t address, std::uint64_t size) {
  // Coarse stretches keep the map small however many allocations come and go.
  std::uint64_t begin = align_down(address, 2 * mib);
  std::uint64_t end = align_up(address + size, 2 * mib);
  auto next = ends_.upper_bound(end);
  while (next != ends_.begin() && std::prev(next)->second >= begin) {
    begin = std::min(begin, std::prev(next)->first);
    end = std::max(end, std::prev(next)->second);
    next = ends_.erase(std::prev(next));
  }
  ends_[begin] = end;
}

std::vector<DeviceAddress> ProgramAddresses::words_within_stretches(ByteSpan bytes) const {
  std::vector<DeviceAddress> words;
  if (ends_.empty()) {
    return words;
  }
  const std::uint64_t lowest = ends_.begin()->first;
  const std::uint64_t span = ends_.rbegin()->second - lowest;
  for (std::size_t at = 0; at + sizeof(std::uint64_t) <= bytes.size();
       at += sizeof(std::uint64_t)) {
    const auto word = load<std::uint64_t>(bytes, at);
    if (word - lowest <= span && is_within_stretches(word)) {
      words.push_back({word});
    }
  }
  return words;
}

bool ProgramAddresses::is_within_stretches(std::uint64_t word) const {
  const auto after = ends_.upper_bound(word);
  return after != ends_.begin() && word <= std::prev(after)->second;
}

const Allocation* ProgramAddresses::find(DeviceAddress address, CUdevice device) {
  if (!is_within_stretches(address.value)) {
    return nullptr;
  }
  auto& found = details_[device].found;
  if (const auto after = found.upper_bound(address);
      after != found.begin() && address < std::prev(after)->second.end()) {
    return &std::prev(after)->second;
  }
  const std::optional<Allocation> allocation = allocation_at(address, device);
  return allocation ? &(found[allocation->address] = *allocation) : nullptr;
}

std::shared_ptr<const AllocationList> ProgramAddresses::all(CUdevice device) {
  if (!details_[device].all) {
    std::vector<Allocation> listed;
    for (const auto& [address, size] : allocations_) {
      const Allocation* allocation = find(address, device);
      if (allocation && !allocation->on_another_gpu &&
          (listed.empty() || listed.back() != *allocation)) {
        listed.push_back(*allocation);
      }
    }
    const std::uint64_t size = paged_size_of(listed);
    details_[device].all =
        std::make_shared<const AllocationList>(AllocationList{std::move(listed), size});
  }
  return details_[device].all;
}

std::vector<DeviceAddress> DriverGuest::all_allocations() const {
  std::vector<DeviceAddress> starts;
  for (const auto& [address, size] : addresses_.allocations()) {
    starts.push_back(address);
  }
  return starts;
}

void DriverGuest::restore(DeviceAddress address, const Blob& contents) {
  std::vector<std::uint64_t> changed;
  reader_.read_all(address, contents.size(), [&](std::span<const PageView> pages) {
    for (const auto& [index, bytes] : pages) {
      const Blob::Page* original = contents.find_page(index);
      if (original ? digest_of(bytes) != original->id : !is_all_zero(bytes)) {
        changed.push_back(index);
      }
    }
  });
  for (const std::uint64_t index : changed) {
    const Bytes page = contents.read_page(index);
    driver().cuMemcpyAsync(address.value + index * page_size,
                           reinterpret_cast<CUdeviceptr>(page.data()), page.size(),
                           waiting_.stream);
    driver().cuStreamSynchronize(waiting_.stream);
  }
}

std::optional<Finding> wait_for_gpu(const Waiting& waiting) {
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::duration<double>(waiting.timeout_seconds);
  while (waiting.timeout_seconds > 0 &&
         driver().cuStreamQuery.attempt(waiting.stream) == CUDA_ERROR_NOT_READY) {
    if (std::chrono::steady_clock::now() > deadline) {
      return hang_after(waiting.timeout_seconds);
    }
    std::this_thread::yield();
  }
  const CUresult result = waiting.only_that_stream
                              ? driver().cuStreamSynchronize.attempt(waiting.stream)
                              : driver().cuCtxSynchronize.attempt();
  std::optional<Finding> fault = fault_from(result);
  if (!fault && result != CUDA_SUCCESS) {
    throw DriverError("waiting for the GPU", result);
  }
  return fault;
}

std::optional<Allocation> DriverGuest::find_allocation(DeviceAddress address) {
  std::optional<Allocation> allocation = allocation_at(address, device_);
  if (allocation) {
    addresses_.add_stretch(allocation->address.value, allocation->size);
  }
  return allocation;
}

bool is_host_memory(DeviceAddress address) {
  unsigned type = 0;
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  void* value = &type;
  return driver().cuPointerGetAttributes.attempt(1, &attribute, &value, address.value) ==
             CUDA_SUCCESS &&
         (type == 0 || type == CU_MEMORYTYPE_HOST);
}

std::optional<Allocation> allocation_at(DeviceAddress address, CUdevice device) {
  unsigned memory_type = 0;
  unsigned managed = 0;
  unsigned long long id = 0;
  int owner = 0;
  CUdeviceptr start = 0;
  std::size_t size = 0;
  std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_IS_MANAGED,
                        CU_POINTER_ATTRIBUTE_BUFFER_ID,        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  std::array<void*, attributes.size()> values{&memory_type, &managed, &id, &owner, &start, &size};
  const CUresult result = driver().cuPointerGetAttributes.attempt(
      attributes.size(), attributes.data(), values.data(), address.value);
  if (result != CUDA_SUCCESS || memory_type == 0) {
    return std::nullopt;
  }

  Allocation allocation{.id = id};
  AddressRange range{start, start + size};
  if (managed != 0) {
    allocation.kind = MemoryKind::Managed;
  } else if (memory_type == CU_MEMORYTYPE_HOST) {
    allocation.kind = MemoryKind::PinnedHost;
  } else {
    allocation.on_another_gpu = owner != device;
  }
  if (const auto mapping = mapping_at(address.value); mapping && *mapping != range) {
    range = with_adjoining_mappings(*mapping, range, owner);
    allocation.id = 0;
  } else if (!mapping && allocation.kind == MemoryKind::Device) {
    return std::nullopt;
  }
  if (address.value < range.begin || address.value >= range.end ||
      (allocation.kind == MemoryKind::Device && is_closed_to(owner, address.value))) {
    return std::nullopt;
  }
  allocation.address = {range.begin};
  allocation.size = range.size();

  return allocation;
}

}  // namespace ptxstep
