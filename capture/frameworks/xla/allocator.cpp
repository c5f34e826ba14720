#include "capture/frameworks/xla/allocator.hpp"

#include <sys/mman.h>
#include <unistd.h>

namespace ptxstep {
namespace {

/// The virtual table of tsl::BFCAllocator, and its AllocateRaw and DeallocateRaw.
constexpr std::array<std::string_view, 3> bfc_symbols{
    "_ZTVN3tsl12BFCAllocatorE", "_ZN3tsl12BFCAllocator11AllocateRawEmmRKNS_20AllocationAttributesE",
    "_ZN3tsl12BFCAllocator13DeallocateRawEPv"};

PoolMap* xla_pools = nullptr;
void* (*bfc_allocate)(void*, std::size_t, std::size_t, const void*) = nullptr;
void (*bfc_free)(void*, void*) = nullptr;
thread_local bool is_in_bfc = false;

void* allocate_and_tell(void* allocator, std::size_t alignment, std::size_t size,
                        const void* attributes) {
  const bool was_inside = std::exchange(is_in_bfc, true);
  void* block = bfc_allocate(allocator, alignment, size, attributes);
  is_in_bfc = was_inside;
  if (block != nullptr) {
    xla_pools->guarded([&] { xla_pools->add_block({std::bit_cast<std::uint64_t>(block)}, size); });
  }
  return block;
}

void tell_and_free(void* allocator, void* block) {
  xla_pools->guarded([&] { xla_pools->remove_block({std::bit_cast<std::uint64_t>(block)}); });
  bfc_free(allocator, block);
}

/// The page stays writable, since other data may share it.
bool make_writable(void*& slot) {
  const auto page = static_cast<std::uint64_t>(::getpagesize());
  const std::uint64_t start = align_down(std::bit_cast<std::uint64_t>(&slot), page);
  return ::mprotect(std::bit_cast<void*>(start), page, PROT_READ | PROT_WRITE) == 0;
}

}  // namespace

void watch_xla_allocator(const LoadedLibrary& plugin, PoolMap& pools) {
  const std::vector<std::span<char>> found = plugin.symbols(bfc_symbols);
  const std::span table(reinterpret_cast<void**>(found[0].data()), found[0].size() / sizeof(void*));
  const auto allocate = std::ranges::find(table, found[1].data());
  const auto free = std::ranges::find(table, found[2].data());
  if (found[1].empty() || found[2].empty() || allocate == table.end() || free == table.end() ||
      !make_writable(*allocate) || !make_writable(*free)) {
    throw UnsupportedError("ptxstep does not know the allocator in {}", plugin.path.string());
  }
  xla_pools = &pools;
  bfc_allocate = reinterpret_cast<decltype(bfc_allocate)>(*allocate);
  bfc_free = reinterpret_cast<decltype(bfc_free)>(*free);
  std::atomic_ref(*free).store(reinterpret_cast<void*>(tell_and_free));
  std::atomic_ref(*allocate).store(reinterpret_cast<void*>(allocate_and_tell));
}

bool is_in_xla_allocator() { return is_in_bfc; }

}  // namespace ptxstep
