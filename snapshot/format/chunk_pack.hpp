#pragma once

#include <future>
#include <memory>
#include <optional>
#include <shared_mutex>
#include <unordered_map>
#include <vector>

#include "base/blob.hpp"
#include "snapshot/format/file_part.hpp"

namespace ptxstep {

/// A snapshot's chunks: a pack file with their bytes, and an index file with their offsets.
class ChunkPack final : public ChunkSource {
 public:
  static std::shared_ptr<ChunkPack> create(const fs::path& folder);
  static std::shared_ptr<ChunkPack> open(FilePart pack, FilePart index);
  ChunkPack(FilePart pack, FilePart index) : pack_(std::move(pack)), index_(std::move(index)) {}

  void read(const Digest& id, MutableByteSpan out) const override;
  bool contains(const Digest& id) const;
  /// Reads every chunk and checks its digest. Throws CorruptSnapshotError.
  void verify() const;

  /// Stores a chunk whose digest is `id`, unless it is there already. Safe from many threads.
  void add(const Digest& id, ByteSpan bytes);
  /// Makes what has been added visible to readers. A record may name a chunk only after this.
  void commit();
  /// Adding a chunk that would take the pack beyond this size throws SystemError.
  void set_budget(std::uint64_t bytes) { budget_ = bytes; }

  /// Returns the tree node that lists a leaf's pages, if the node and those pages are in the pack.
  std::optional<Digest> node_of_leaf(const Digest& leaf) const;
  void set_node_of_leaf(const Digest& leaf, const Digest& node);

  std::uint64_t pack_size() const { return pack_.size(); }
  std::uint64_t index_size() const { return index_.size(); }

 private:
  /// An entry as it is stored in the index file. A chunk is compressed if its two sizes differ.
  struct Entry {
    Digest id;
    std::uint64_t offset = 0;
    std::uint32_t stored_size = 0;
    std::uint32_t size = 0;
  };
  static_assert(sizeof(Entry) == 32);

  void read_entry(const Entry& entry, MutableByteSpan out) const;
  // The caller of these two must hold the lock exclusively.
  void await_write() const;
  void flush() const;

  FilePart pack_;
  FilePart index_;
  mutable std::shared_mutex mutex_;
  std::unordered_map<Digest, Entry, DigestHash> entries_;
  std::vector<Entry> uncommitted_;
  std::unordered_map<Digest, Digest, DigestHash> nodes_of_leaves_;

  std::uint64_t end_ = 0;
  std::uint64_t budget_ = UINT64_MAX;

  // New chunks are batched, as large writes are much quicker, and written while more are hashed.
  mutable Bytes gathered_;
  mutable Bytes being_written_;
  /// A shared future rethrows a failed write on every wait, so no lost chunk is ever indexed.
  mutable std::shared_future<void> write_;
};

}  // namespace ptxstep
