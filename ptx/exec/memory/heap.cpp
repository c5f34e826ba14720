#include "ptx/exec/memory/heap.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "ptx/exec/memory/memory.hpp"
#include "ptx/exec/program/address_space.hpp"

namespace ptxstep::ptx {
namespace {

/// The most host memory that the heap may take.
constexpr std::uint64_t max_heap_cost = 2 * gib;
/// The approximate host memory that each region costs.
constexpr std::uint64_t allocation_overhead = 512;
constexpr std::uint64_t allocation_stride = 4 * gib;
constexpr std::uint64_t allocation_margin = gib;
constexpr std::uint64_t max_allocations = (UINT64_MAX - heap_start) / allocation_stride;

std::uint64_t allocation_number(std::uint64_t address) {
  return (address - heap_start) / allocation_stride;
}

}  // namespace

void Heap::adopt(std::shared_ptr<MappedRegion> allocation) {
  const std::uint64_t number = allocation_number(allocation->address());
  count_ = std::max(count_, number + 1);
  used_bytes_ += allocation->size();
  live_[number] = std::move(allocation);
}

std::uint64_t Heap::allocate(std::uint64_t size) {
  // A GPU's heap also loses some room to bookkeeping, so whatever fails here fails there.
  if (size > max_heap_cost || (capacity_ != 0 && used_bytes_ + size > capacity_) ||
      used_bytes_ + size + (live_.size() + 1) * allocation_overhead > max_heap_cost ||
      count_ >= max_allocations) {
    return 0;
  }
  const std::uint64_t address = heap_start + count_ * allocation_stride + allocation_margin;
  live_[count_] = std::make_shared<MappedRegion>(
      Region{fmt::format("malloc {}", count_), {address}, Blob(size), ""});
  ++count_;
  used_bytes_ += size;
  return address;
}

bool Heap::release(std::uint64_t address, bool keep_host_memory) {
  const auto found = live_.find(allocation_number(address));
  if (found == live_.end() || found->second->address() != address) {
    return false;
  }
  used_bytes_ -= found->second->size();
  if (keep_host_memory) {
    kept_.push_back(std::move(found->second));
  }
  live_.erase(found);
  return true;
}

MappedRegion* Heap::find(std::uint64_t address) const {
  const auto found = live_.find(allocation_number(address));
  return found != live_.end() && address - found->second->address() < found->second->size()
             ? found->second.get()
             : nullptr;
}

bool Heap::is_near(std::uint64_t address) const { return allocation_number(address) < count_; }

bool Heap::was_freed(std::uint64_t address) const {
  return is_near(address) && !live_.contains(allocation_number(address));
}

}  // namespace ptxstep::ptx
