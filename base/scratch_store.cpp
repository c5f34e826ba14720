// Pages that no snapshot holds yet. The first ones stay in memory and the rest go to a temporary
// file, so that host memory does not grow with the size of the data.

#include "base/scratch_store.hpp"

#include <algorithm>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "base/blob.hpp"
#include "base/files.hpp"

namespace ptxstep {
namespace {

/// Freed pages are kept for reuse. The allocator would return them to the system, and getting them
/// again costs more than filling them.
constexpr std::size_t max_spare_pages = 512;

struct ScratchStore {
  std::mutex mutex;
  std::unordered_map<Digest, std::weak_ptr<const ChunkSource>, DigestHash> chunks;
  std::uint64_t memory_budget = 192 * mib;
  std::uint64_t bytes_in_memory = 0;
  std::vector<Bytes> spare_pages;
  std::optional<File> spill;
  std::uint64_t spill_size = 0;
  std::vector<std::uint64_t> free_spill_offsets;
};

/// Never destroyed: pages may outlive every other static object.
ScratchStore& scratch_store() {
  static auto* const store = new ScratchStore;
  return *store;
}

class ScratchChunk final : public ChunkSource {
 public:
  /// Only reserves room for `size` bytes; `fill` stores them. The caller holds the store's lock.
  ScratchChunk(const Digest& id, std::size_t size) : id_(id), size_(size) {
    ScratchStore& store = scratch_store();
    if (store.bytes_in_memory + size <= store.memory_budget) {
      store.bytes_in_memory += size;
      if (size == page_size && !store.spare_pages.empty()) {
        bytes_ = std::move(store.spare_pages.back());
        store.spare_pages.pop_back();
      }
      return;
    }
    if (!store.spill) {
      store.spill = File::anonymous();
    }
    if (store.free_spill_offsets.empty()) {
      store.free_spill_offsets.push_back(store.spill_size);
      store.spill_size += page_size;
    }
    spill_offset_ = store.free_spill_offsets.back();
    store.free_spill_offsets.pop_back();
  }

  void fill(ByteSpan bytes) {
    if (spill_offset_) {
      scratch_store().spill->write_at(*spill_offset_, bytes);
    } else {
      bytes_.assign(bytes.begin(), bytes.end());
    }
  }

  ScratchChunk(const ScratchChunk&) = delete;
  ScratchChunk& operator=(const ScratchChunk&) = delete;

  ~ScratchChunk() override {
    ScratchStore& store = scratch_store();
    const std::lock_guard lock(store.mutex);
    if (spill_offset_) {
      store.free_spill_offsets.push_back(*spill_offset_);
    } else {
      store.bytes_in_memory -= size_;
    }
    if (bytes_.size() == page_size && store.spare_pages.size() < max_spare_pages) {
      store.spare_pages.push_back(std::move(bytes_));
    }
    // Another thread may have stored the same bytes again since the last reference went.
    const auto entry = store.chunks.find(id_);
    if (entry != store.chunks.end() && entry->second.expired()) {
      store.chunks.erase(entry);
    }
  }

  void read(const Digest& /*id*/, MutableByteSpan out) const override {
    if (spill_offset_) {
      scratch_store().spill->read_at(*spill_offset_, out);
    } else {
      std::memcpy(out.data(), bytes_.data(), std::min(out.size(), bytes_.size()));
    }
  }

 private:
  Digest id_;
  std::size_t size_;
  Bytes bytes_;
  std::optional<std::uint64_t> spill_offset_;
};

}  // namespace

Blob::Page make_page(std::uint64_t index, ByteSpan bytes) {
  Blob::Page page{.index = index};
  if (is_all_zero(bytes)) {
    return page;
  }
  page.id = digest_of(bytes);
  ScratchStore& store = scratch_store();
  std::unique_lock lock(store.mutex);
  if (const auto known = store.chunks.find(page.id); known != store.chunks.end()) {
    page.source = known->second.lock();
  }
  if (page.source) {
    return page;
  }
  const auto chunk = std::make_shared<ScratchChunk>(page.id, bytes.size());
  lock.unlock();
  chunk->fill(bytes);
  page.source = chunk;
  const std::lock_guard listing(store.mutex);
  store.chunks[page.id] = chunk;
  return page;
}

void set_scratch_memory_budget(std::uint64_t bytes) {
  ScratchStore& store = scratch_store();
  const std::lock_guard lock(store.mutex);
  store.memory_budget = bytes;
}

}  // namespace ptxstep
