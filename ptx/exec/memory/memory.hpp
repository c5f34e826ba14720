#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/blob.hpp"
#include "base/geometry.hpp"
#include "ptx/exec/memory/heap.hpp"

namespace ptxstep::ptx {

struct Region {
  std::string name;
  DeviceAddress address;
  Blob contents;
  std::string symbol;         ///< Set for a module variable.
  bool is_from_heap = false;  ///< An earlier launch got it from malloc.
};

/// A region mapped at contiguous host addresses. Only the pages that were touched take memory.
class MappedRegion {
 public:
  explicit MappedRegion(Region region);
  MappedRegion(const MappedRegion&) = delete;
  MappedRegion& operator=(const MappedRegion&) = delete;
  ~MappedRegion();

  const std::string& symbol() const { return region_.symbol; }
  const std::string& name() const { return region_.name; }
  std::uint64_t address() const { return region_.address.value; }
  std::uint64_t size() const { return size_; }
  bool is_constant() const { return is_constant_; }
  void set_constant(bool is_constant) { is_constant_ = is_constant; }

  /// Call `prepare` on a page before accessing it through this pointer.
  std::byte* host() const { return host_; }
  bool is_prepared(std::uint64_t offset, bool for_writing) const {
    return std::atomic_ref(states_[offset / page_size]).load(std::memory_order_acquire) >=
           (for_writing ? PageState::Written : PageState::Loaded);
  }
  /// Loads the page that holds `offset`, and marks it as written if `for_writing`. Thread-safe.
  void prepare(std::uint64_t offset, bool for_writing) {
    if (!is_prepared(offset, for_writing)) {
      advance(offset / page_size, for_writing ? PageState::Written : PageState::Loaded);
    }
  }
  /// Prepares and returns a range of bytes, which must lie within the region.
  MutableByteSpan bytes(std::uint64_t offset, std::uint64_t length, bool for_writing);

  Blob contents(std::size_t threads = 1) const;
  void commit(std::size_t threads = 1);
  void roll_back();

 private:
  enum class PageState : std::uint8_t { Absent, Loaded, Written };

  [[gnu::noinline]] void advance(std::uint64_t page, PageState needed);
  MutableByteSpan page_bytes(std::uint64_t page) const;

  Region region_;
  std::uint64_t size_;
  bool is_constant_ = false;
  Bytes small_;  // Used instead of mmap, since the heap may hold millions of regions.
  std::byte* host_ = nullptr;
  PageState* states_ = nullptr;  // After the bytes, in the same mapping.
  std::mutex mutex_;
  std::vector<std::uint64_t> written_pages_;
};

/// The global and constant memory of a launch. A page is read from its blob when first touched.
class GlobalMemory {
 public:
  /// Throws InputError if regions overlap.
  explicit GlobalMemory(std::vector<Region> regions);

  /// Returns a region's current contents. Regions are numbered in the constructor's order.
  Blob contents(std::size_t region) const { return regions_.at(region)->contents(); }

  /// The region that holds `address`, or null.
  MappedRegion* find(std::uint64_t address) const;
  MappedRegion* find_symbol(std::string_view symbol) const;
  /// Allocates a variable that the launch did not record, far from every other region.
  MappedRegion& place(const std::string& symbol, Blob contents);
  Heap& heap() { return heap_; }
  const Heap& heap() const { return heap_; }

  /// Saves the current contents as the state that `roll_back` restores. That hashes the written
  /// pages, which `contents` then need not do.
  void commit(std::size_t threads = 1);
  void roll_back();

 private:
  struct Start {
    std::uint64_t address = 0;
    MappedRegion* region = nullptr;
  };

  MappedRegion& add(Region region);

  std::vector<std::shared_ptr<MappedRegion>> regions_;
  std::vector<Start> starts_;  // In rising order, without empty regions.
  std::map<std::string, MappedRegion*, std::less<>> symbols_;
  std::uint64_t end_of_placed_ = 0;
  Heap heap_;
};

}  // namespace ptxstep::ptx
