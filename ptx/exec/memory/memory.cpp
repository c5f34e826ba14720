#include "ptx/exec/memory/memory.hpp"

#include <algorithm>
#include <array>

#include <sys/mman.h>

#include "base/files.hpp"
#include "base/parallel.hpp"
#include "base/text.hpp"
#include "ptx/exec/program/address_space.hpp"

namespace ptxstep::ptx {
namespace {

std::size_t mapping_size(std::uint64_t size) { return size + size / page_size + 1; }

}  // namespace

MappedRegion::MappedRegion(Region region)
    : region_(std::move(region)), size_(region_.contents.size()) {
  if (address() >= heap_start && size_ < page_size) {
    small_.resize(mapping_size(size_));
    host_ = small_.data();
    states_ = reinterpret_cast<PageState*>(host_ + size_);
    return;
  }
  void* mapping = mmap(nullptr, mapping_size(size_), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) {
    throw SystemError("cannot reserve {} of addresses for '{}': {}", format_size(size_),
                      printable(name()), last_system_error());
  }
  // Huge pages would make each scattered access cost megabytes.
  madvise(mapping, mapping_size(size_), MADV_NOHUGEPAGE);
  host_ = static_cast<std::byte*>(mapping);
  states_ = reinterpret_cast<PageState*>(host_ + size_);
}

MappedRegion::~MappedRegion() {
  if (small_.empty()) {
    munmap(host_, mapping_size(size_));
  }
}

MutableByteSpan MappedRegion::page_bytes(std::uint64_t page) const {
  return {host_ + page * page_size, region_.contents.page_length(page)};
}

void MappedRegion::advance(std::uint64_t page, PageState needed) {
  // Threads that load different pages need not wait for one another.
  static std::array<std::mutex, 64> page_mutexes;
  const std::scoped_lock page_lock(page_mutexes[page % page_mutexes.size()]);
  const std::atomic_ref state(states_[page]);
  const PageState present = state.load(std::memory_order_relaxed);
  if (present >= needed) {
    return;
  }
  const bool has_contents = region_.contents.find_page(page) != nullptr;
#ifdef MADV_POPULATE_WRITE
  if (present == PageState::Absent && has_contents && small_.empty()) {
    // One call is quicker than a fault for each of the host's pages. It is only a hint.
    madvise(page_bytes(page).data(), page_bytes(page).size(), MADV_POPULATE_WRITE);
  }
#endif
  if (present == PageState::Absent && has_contents) {
    region_.contents.read(page * page_size, page_bytes(page));
  }
  if (needed == PageState::Written) {
    const std::scoped_lock lock(mutex_);
    written_pages_.push_back(page);
  }
  state.store(needed, std::memory_order_release);
}

MutableByteSpan MappedRegion::bytes(std::uint64_t offset, std::uint64_t length, bool for_writing) {
  for (std::uint64_t at = align_down(offset, page_size); at < offset + length; at += page_size) {
    prepare(at, for_writing);
  }
  return {host_ + offset, length};
}

Blob MappedRegion::contents(std::size_t threads) const {
  std::vector<std::uint64_t> pages = written_pages_;
  std::ranges::sort(pages);
  std::vector<Blob::Page> changes(pages.size());
  // A thread takes about as long to start as a few pages do to hash.
  parallel_for(pages.size(), std::min(threads, pages.size() / 8),
               [&](std::size_t i) { changes[i] = make_page(pages[i], page_bytes(pages[i])); });
  return region_.contents.with_pages(changes);
}

void MappedRegion::commit(std::size_t threads) {
  region_.contents = contents(threads);
  for (const std::uint64_t page : written_pages_) {
    states_[page] = PageState::Loaded;
  }
  written_pages_.clear();
}

void MappedRegion::roll_back() {
  for (const std::uint64_t page : written_pages_) {
    region_.contents.read(page * page_size, page_bytes(page));
    states_[page] = PageState::Loaded;
  }
  written_pages_.clear();
}

GlobalMemory::GlobalMemory(std::vector<Region> regions) {
  for (Region& region : regions) {
    if (region.is_from_heap && region.address.value >= heap_start) {
      heap_.adopt(regions_.emplace_back(std::make_shared<MappedRegion>(std::move(region))));
      continue;
    }
    if (!fits_within(region.address.value, region.contents.size(), shared_window / 2)) {
      throw InputError("'{}' at {} lies beyond any GPU's addresses", printable(region.name),
                       to_string(region.address));
    }
    add(std::move(region));
  }
  std::ranges::sort(starts_, {}, &Start::address);
  for (std::size_t i = 1; i < starts_.size(); ++i) {
    const MappedRegion& before = *starts_[i - 1].region;
    if (before.address() + before.size() > starts_[i].address) {
      throw InputError("'{}' and '{}' overlap", printable(before.name()),
                       printable(starts_[i].region->name()));
    }
  }
}

MappedRegion& GlobalMemory::add(Region region) {
  MappedRegion& added = *regions_.emplace_back(std::make_shared<MappedRegion>(std::move(region)));
  if (added.size() != 0) {
    starts_.push_back({added.address(), &added});
  }
  if (!added.symbol().empty()) {
    symbols_.emplace(added.symbol(), &added);
  }
  return added;
}

MappedRegion* GlobalMemory::find(std::uint64_t address) const {
  if (address >= heap_start) {
    return heap_.find(address);
  }
  const auto after = std::ranges::upper_bound(starts_, address, {}, &Start::address);
  if (after == starts_.begin()) {
    return nullptr;
  }
  const Start& start = *std::prev(after);
  return address - start.address < start.region->size() ? start.region : nullptr;
}

MappedRegion* GlobalMemory::find_symbol(std::string_view symbol) const {
  const auto found = symbols_.find(symbol);
  return found == symbols_.end() ? nullptr : found->second;
}

MappedRegion& GlobalMemory::place(const std::string& symbol, Blob contents) {
  constexpr std::uint64_t gap = 64 * gib;
  const std::uint64_t address =
      align_up(std::max(end_of_placed_, placed_variables_start), gap) + gap;
  end_of_placed_ = address + contents.size();
  return add({symbol, {address}, std::move(contents), symbol});
}

void GlobalMemory::commit(std::size_t threads) {
  for (const auto& region : regions_) {
    region->commit(threads);
  }
}

void GlobalMemory::roll_back() {
  for (const auto& region : regions_) {
    region->roll_back();
  }
}

}  // namespace ptxstep::ptx
