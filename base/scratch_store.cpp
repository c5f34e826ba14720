// Pages that no snapshot holds yet. The first ones stay in memory and the rest go to a temporary
// file, so that host memory does not grow with the size of the data.

#include <algorithm>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "base/blob.hpp"
#include "base/files.hpp"

namespace ptxstep {
namespace {

constexpr std::uint64_t scratch_memory_budget = 192 * mib;

struct ScratchStore {
  std::mutex mutex;
  std::unordered_map<Digest, std::weak_ptr<const ChunkSource>, DigestHash> chunks;
  std::uint64_t bytes_in_memory = 0;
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
  /// The caller holds the store's lock.
  ScratchChunk(const Digest& id, ByteSpan bytes) : id_(id) {
    ScratchStore& store = scratch_store();
    if (store.bytes_in_memory + bytes.size() <= scratch_memory_budget) {
      bytes_ = to_bytes(bytes);
      store.bytes_in_memory += bytes.size();
      return;
    }
    if (!store.spill) {
      store.spill = File::anonymous();
    }
    if (store.free_spill_offsets.empty()) {
      store.free_spill_offsets.push_back(store.spill_size);
      store.spill_size += page_size;
    }
    store.spill->write_at(store.free_spill_offsets.back(), bytes);
    spill_offset_ = store.free_spill_offsets.back();
    store.free_spill_offsets.pop_back();
  }

  ScratchChunk(const ScratchChunk&) = delete;
  ScratchChunk& operator=(const ScratchChunk&) = delete;

  ~ScratchChunk() override {
    ScratchStore& store = scratch_store();
    const std::lock_guard lock(store.mutex);
    store.bytes_in_memory -= bytes_.size();
    if (spill_offset_) {
      store.free_spill_offsets.push_back(*spill_offset_);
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
  const std::lock_guard lock(store.mutex);
  auto& entry = store.chunks[page.id];
  page.source = entry.lock();
  if (!page.source) {
    page.source = std::make_shared<const ScratchChunk>(page.id, bytes);
    entry = page.source;
  }
  return page;
}

}  // namespace ptxstep
