#include "capture/inject/mirror.hpp"

#include <array>

#include <fcntl.h>

#include "harness/gpu/worker_client.hpp"

namespace ptxstep {
namespace {

// The arena holds two counters, which copies use in turn; then a table with each page's slot; then
// the slots.
constexpr std::uint64_t mirror_table_offset = 256;
constexpr std::uint64_t mirror_slots_offset = 32 * mib;
constexpr std::uint32_t page_of_zeros = 0xFFFFFFFF;
/// In place of a counter, when all pages fit: each takes the slot of its own number, which is
/// quicker.
constexpr std::uint32_t no_counter = 2;

/// The kernel's parameters. Ranges beyond the last have a first page that no block reaches.
struct MirrorJob {
  struct Range {
    std::uint64_t first_page = UINT64_MAX;
    std::uint64_t address = 0;
    std::uint64_t size = 0;
  };
  std::uint64_t arena = 0;
  std::uint64_t marker = 0;
  std::uint64_t number = 0;
  std::uint32_t counter = 0;
  std::uint32_t slots = 0;
  std::array<Range, 33> ranges{};
};
static_assert(sizeof(MirrorJob) == 824);

// One block of 512 threads for each 64 KiB page. A whole, aligned page is held in registers while
// the block learns whether it is all zeros. Any other is copied byte by byte.
constexpr const char* mirror_ptx = R"(
.version 6.3
.target sm_50
.address_size 64

.visible .entry mirror_pages(.param .align 8 .b8 job[824]) .reqntid 512, 1, 1
{
  .shared .align 4 .b32 chosen_slot;
  .reg .pred %p, %first, %whole, %keep, %dense;
  .reg .b32 %thread, %block, %slot, %a, %b;
  .reg .b64 %arena, %page, %range, %from, %to, %left, %x, %y, %v<16>;

  mov.u32 %thread, %tid.x;
  mov.u32 %block, %ctaid.x;
  setp.eq.u32 %first, %thread, 0;
  ld.param.u64 %arena, [job];
  ld.param.u32 %a, [job+24];
  setp.eq.u32 %dense, %a, 2;
  setp.eq.and.u32 %p, %block, 0, %first;
  @!%p bra find_range;
  ld.param.u64 %x, [job+8];
  ld.param.u64 %y, [job+16];
  st.volatile.global.u64 [%x], %y;
  xor.b32 %b, %a, 1;
  mad.wide.u32 %x, %b, 4, %arena;
  st.global.u32 [%x], 0;

find_range:
  ld.param.u64 %page, [job+32];
  setp.eq.u64 %p, %page, -1;
  @%p ret;
  mad.wide.u32 %page, %block, 1, %page;
  mov.u64 %range, job;
  add.u64 %range, %range, 8;
next_range:
  add.u64 %range, %range, 24;
  ld.param.u64 %x, [%range+24];
  setp.le.u64 %p, %x, %page;
  @%p bra next_range;
  ld.param.u64 %x, [%range];
  sub.u64 %x, %page, %x;
  shl.b64 %x, %x, 16;
  ld.param.u64 %from, [%range+8];
  add.u64 %from, %from, %x;
  ld.param.u64 %left, [%range+16];
  sub.u64 %left, %left, %x;
  min.u64 %left, %left, 65536;
  and.b64 %x, %from, 15;
  setp.eq.u64 %p, %x, 0;
  setp.eq.and.u64 %whole, %left, 65536, %p;
  not.pred %keep, %whole;
  @!%whole bra choose_slot;

  mad.wide.u32 %x, %thread, 16, %from;
  ld.global.cs.v2.u64 {%v0, %v1}, [%x];
  ld.global.cs.v2.u64 {%v2, %v3}, [%x+8192];
  ld.global.cs.v2.u64 {%v4, %v5}, [%x+16384];
  ld.global.cs.v2.u64 {%v6, %v7}, [%x+24576];
  ld.global.cs.v2.u64 {%v8, %v9}, [%x+32768];
  ld.global.cs.v2.u64 {%v10, %v11}, [%x+40960];
  ld.global.cs.v2.u64 {%v12, %v13}, [%x+49152];
  ld.global.cs.v2.u64 {%v14, %v15}, [%x+57344];
  @%dense bra choose_slot;
  or.b64 %y, %v0, %v1;  or.b64 %y, %y, %v2;  or.b64 %y, %y, %v3;  or.b64 %y, %y, %v4;
  or.b64 %y, %y, %v5;   or.b64 %y, %y, %v6;  or.b64 %y, %y, %v7;  or.b64 %y, %y, %v8;
  or.b64 %y, %y, %v9;   or.b64 %y, %y, %v10; or.b64 %y, %y, %v11; or.b64 %y, %y, %v12;
  or.b64 %y, %y, %v13;  or.b64 %y, %y, %v14; or.b64 %y, %y, %v15;
  setp.ne.u64 %p, %y, 0;
  bar.red.or.pred %keep, 0, %p;

choose_slot:
  @!%dense bra take_slot;
  cvt.u32.u64 %slot, %page;
  mad.lo.u64 %x, %page, 4, %arena;
  @%first st.global.u32 [%x+256], %slot;
  bra store_page;
take_slot:
  @!%first bra await_slot;
  mov.u32 %slot, -1;
  mad.wide.u32 %x, %a, 4, %arena;
  @%keep atom.global.add.u32 %slot, [%x], 1;
  mad.lo.u64 %x, %page, 4, %arena;
  st.global.u32 [%x+256], %slot;
  st.shared.u32 [chosen_slot], %slot;
await_slot:
  bar.sync 0;
  ld.shared.u32 %slot, [chosen_slot];
  ld.param.u32 %b, [job+28];
  setp.ge.u32 %p, %slot, %b;
  @%p ret;
store_page:
  mad.wide.u32 %to, %slot, 65536, %arena;
  add.u64 %to, %to, 33554432;
  cvt.u64.u32 %x, %thread;
  @!%whole bra next_byte;

  mad.wide.u32 %x, %thread, 16, %to;
  st.global.cs.v2.u64 [%x], {%v0, %v1};
  st.global.cs.v2.u64 [%x+8192], {%v2, %v3};
  st.global.cs.v2.u64 [%x+16384], {%v4, %v5};
  st.global.cs.v2.u64 [%x+24576], {%v6, %v7};
  st.global.cs.v2.u64 [%x+32768], {%v8, %v9};
  st.global.cs.v2.u64 [%x+40960], {%v10, %v11};
  st.global.cs.v2.u64 [%x+49152], {%v12, %v13};
  st.global.cs.v2.u64 [%x+57344], {%v14, %v15};
  ret;

next_byte:
  setp.ge.u64 %p, %x, %left;
  @%p ret;
  add.u64 %y, %from, %x;
  ld.global.u8 %b, [%y];
  add.u64 %y, %to, %x;
  st.global.u8 [%y], %b;
  add.u64 %x, %x, 512;
  bra next_byte;
}
)";

Owned<void*> make_marker() {
  void* memory = nullptr;
  driver().cuMemAllocHost(&memory, sizeof(std::uint64_t));
  *static_cast<std::uint64_t*>(memory) = 0;
  return {memory, driver().cuMemFreeHost};
}

Owned<CUmodule> load_mirror_module() {
  CUmodule module = nullptr;
  driver().cuModuleLoadData(&module, mirror_ptx);
  return {module, driver().cuModuleUnload};
}

}  // namespace

Mirror::Mirror(CUdevice device)
    : device_(device), marker_(make_marker()), module_(load_mirror_module()) {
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
  arena_.emplace(Arena{size, std::move(shared), std::move(reservation),
                       map_memory(address, size, handle, device_)});
  driver().cuMemsetD8(address, 0, mirror_table_offset);
  driver().cuStreamSynchronize(CU_STREAM_LEGACY);
}

void Mirror::copy_in_stream(CUstream stream, std::uint64_t number,
                            const std::vector<Allocation>& ranges) {
  const auto slots = static_cast<std::uint32_t>((arena_->size - mirror_slots_offset) / page_size);
  std::uint64_t all_pages = 0;
  for (const Allocation& range : ranges) {
    all_pages += divide_up(range.size, page_size);
  }
  const MirrorJob blank{.arena = arena_->mapping.get(),
                        .marker = reinterpret_cast<std::uint64_t>(marker_.get()),
                        .number = number,
                        .counter = all_pages <= slots ? no_counter : copies_++ % 2,
                        .slots = slots};
  std::uint64_t page = 0;
  std::size_t next = 0;
  do {
    MirrorJob job = blank;
    const std::uint64_t first_page = page;
    for (std::size_t i = 0; i + 1 < job.ranges.size() && next < ranges.size(); ++i, ++next) {
      job.ranges[i] = {page, ranges[next].address.value, ranges[next].size};
      page += divide_up(ranges[next].size, page_size);
    }
    if (mirror_table_offset + page * sizeof(std::uint32_t) > mirror_slots_offset) {
      throw SystemError("a launch reaches more memory than the mirror can list");
    }
    void* argument = &job;
    const auto blocks = static_cast<unsigned>(std::max<std::uint64_t>(page - first_page, 1));
    driver().cuLaunchKernel(function_, blocks, 1, 1, 512, 1, 1, 0, stream, &argument, nullptr);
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
      fits = slot == page_of_zeros || offset < arena_->size;
      if (fits && slot != page_of_zeros) {
        pages.push_back(store(index, fetch(offset, shape.page_length(index))));
      }
    }
    contents.push_back(fits ? std::optional(Blob(range.size, std::move(pages))) : std::nullopt);
  }
  return contents;
}

}  // namespace ptxstep
