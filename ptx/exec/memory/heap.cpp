#include "ptx/exec/memory/heap.hpp"

#include "base/error.hpp"
#include "ptx/exec/memory/memory.hpp"
#include "ptx/exec/program/address_space.hpp"

namespace ptxstep::ptx {
namespace {

/// A snapshot does not say how large the GPU's heap was, so this is more than programs ask for.
constexpr std::uint64_t heap_capacity = 2 * gib;
/// The approximate host memory that each region costs.
constexpr std::uint64_t allocation_overhead = 512;
constexpr std::uint64_t allocation_stride = 4 * gib;
constexpr std::uint64_t allocation_margin = gib;
constexpr std::uint64_t max_allocations = (UINT64_MAX - heap_start) / allocation_stride;

std::uint64_t allocation_number(std::uint64_t address) {
  return (address - heap_start) / allocation_stride;
}

}  // namespace

Heap::Heap() = default;
Heap::~Heap() = default;

std::uint64_t Heap::allocate(std::uint64_t size) {
  if (size > heap_capacity || used_bytes_ + size + allocation_overhead > heap_capacity ||
      count_ == max_allocations) {
    return 0;
  }
  const std::uint64_t address = heap_start + count_ * allocation_stride + allocation_margin;
  live_[count_] = std::make_unique<MappedRegion>(
      Region{fmt::format("malloc {}", count_), {address}, Blob(size), ""});
  ++count_;
  used_bytes_ += size + allocation_overhead;
  return address;
}

bool Heap::release(std::uint64_t address, bool keep_host_memory) {
  const auto found = live_.find(allocation_number(address));
  if (found == live_.end() || found->second->address() != address) {
    return false;
  }
  used_bytes_ -= found->second->size() + allocation_overhead;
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
