#include "capture/inject/mirror.hpp"

#include <algorithm>

#include <fcntl.h>

#include "capture/inject/mirror_kernel.hpp"
#include "harness/gpu/worker_client.hpp"

namespace ptxstep {
namespace {

Owned<CUmodule> load_mirror_module() {
  CUmodule module = nullptr;
  driver().cuModuleLoadData(&module, mirror_ptx().c_str());
  return {module, driver().cuModuleUnload};
}

}  // namespace

Mirror::Mirror(CUdevice device)
    : device_(device),
      marker_(allocate_pinned(sizeof(std::uint64_t))),
      module_(load_mirror_module()) {
  *static_cast<std::uint64_t*>(marker_.get()) = 0;
  driver().cuModuleGetFunction(&function_, module_.get(), "mirror_pages");
}

void Mirror::resize(std::uint64_t bytes) {
  arena_.reset();
  // Growing in large steps keeps the waits that it needs few.
  asked_for_ = std::max(bytes + bytes / 2, 96 * mib);
  std::size_t available = 0;
  std::size_t total = 0;
  driver().cuMemGetInfo(&available, &total);
  const std::uint64_t size =
      mirror_slots_offset + align_up(std::min<std::uint64_t>(asked_for_, available / 2), 32 * mib);

  CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, device_}};
  CUmemGenericAllocationHandle handle = 0;
  driver().cuMemCreate(&handle, size, &properties, 0);
  const Owned<CUmemGenericAllocationHandle> memory(handle, driver().cuMemRelease);
  int descriptor = -1;
  driver().cuMemExportToShareableHandle(&descriptor, handle,
                                        CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
  File shared(descriptor, "the mirror");
  ::fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  CUdeviceptr address = 0;
  driver().cuMemAddressReserve(&address, size, 0, 0, 0);
  Owned<CUdeviceptr> reservation(address, driver().cuMemAddressFree, size);
  const auto slots = static_cast<std::uint32_t>((size - mirror_slots_offset) /
                                                (page_size + mirror_hash_bytes_per_slot));
  arena_.emplace(Arena{size, slots, std::move(shared), std::move(reservation),
                       map_memory(address, size, handle, device_)});
  driver().cuMemsetD8(address, 0, mirror_table_offset);
  driver().cuMemsetD8(address + mirror_slots_offset + slots * page_size, 0,
                      slots * mirror_hash_bytes_per_slot);
  homes_.clear();
  next_slot_ = 0;
  driver().cuStreamSynchronize(CU_STREAM_LEGACY);
}

void Mirror::find_homes(const std::vector<Allocation>& ranges) {
  std::uint64_t wanted = 0;
  for (const Allocation& range : ranges) {
    wanted += homes_.contains({range.address, range.size}) ? 0 : divide_up(range.size, page_size);
  }
  if (next_slot_ + wanted > arena_->slots) {
    homes_.clear();
    next_slot_ = 0;
  }
  for (const Allocation& range : ranges) {
    if (homes_.try_emplace({range.address, range.size}, next_slot_).second) {
      next_slot_ += static_cast<std::uint32_t>(divide_up(range.size, page_size));
    }
  }
}

void Mirror::copy_in_stream(CUstream stream, std::uint64_t number,
                            const std::vector<Allocation>& ranges) {
  const bool fits = paged_size_of(ranges) / page_size <= arena_->slots;
  if (fits) {
    find_homes(ranges);
  }
  const MirrorJob blank{.arena = arena_->mapping.get(),
                        .marker = reinterpret_cast<std::uint64_t>(marker_.get()),
                        .number = number,
                        .counter = fits ? MirrorJob::no_counter : copies_++ % 2,
                        .slots = arena_->slots};
  std::uint64_t page = 0;
  std::size_t next = 0;
  do {
    MirrorJob job = blank;
    const std::uint64_t first_page = page;
    for (std::size_t i = 0; i + 1 < job.ranges.size() && next < ranges.size(); ++i, ++next) {
      const Allocation& range = ranges[next];
      job.ranges[i] = {static_cast<std::uint32_t>(page),
                       fits ? homes_.at({range.address, range.size}) : 0, range.address.value,
                       range.size};
      page += divide_up(range.size, page_size);
    }
    if (mirror_table_offset + page * sizeof(std::uint32_t) > mirror_slots_offset) {
      throw SystemError("a launch reaches more memory than the mirror can list");
    }
    void* argument = &job;
    const auto blocks = static_cast<unsigned>(std::max<std::uint64_t>(page - first_page, 1));
    driver().cuLaunchKernel(function_, blocks, 1, 1, mirror_block_size, 1, 1, 0, stream, &argument,
                            nullptr);
  } while (next < ranges.size());
}

std::vector<std::optional<Blob>> Mirror::read(
    const std::vector<Allocation>& ranges,
    const std::function<Blob::Page(std::uint64_t, ByteSpan)>& store) const {
  WorkerClient worker(device_, false, arena_->shared.descriptor());
  const std::uint64_t base =
      worker.call({{"op", "import"}, {"size", arena_->size}}).header.at("address");
  const auto fetch = [&](std::uint64_t offset, std::uint64_t size) {
    return worker.call({{"op", "peek"}, {"address", base + offset}, {"size", size}}).payload;
  };
  std::vector<std::optional<Blob>> contents;
  std::uint64_t first_page = 0;
  for (const Allocation& range : ranges) {
    const Blob shape(range.size);
    const Bytes table = fetch(mirror_table_offset + first_page * sizeof(std::uint32_t),
                              shape.page_count() * sizeof(std::uint32_t));
    first_page += shape.page_count();
    std::vector<Blob::Page> pages;
    bool fits = true;
    for (std::uint64_t index = 0; index < shape.page_count() && fits; ++index) {
      const auto slot = load<std::uint32_t>(table, index * sizeof(std::uint32_t));
      const std::uint64_t offset = mirror_slots_offset + slot * page_size;
      fits = slot == page_of_zeros || slot < arena_->slots;
      if (fits && slot != page_of_zeros) {
        pages.push_back(store(index, fetch(offset, shape.page_length(index))));
      }
    }
    contents.push_back(fits ? std::optional(Blob(range.size, std::move(pages))) : std::nullopt);
  }
  return contents;
}

}  // namespace ptxstep
