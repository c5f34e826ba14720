#pragma once

// A blob is stored as a tree of chunks, so that a record names any amount of memory by one digest,
// and a launch that changes one page adds only that page and the nodes above it.

#include <map>
#include <memory>

#include "snapshot/format/chunk_pack.hpp"

namespace ptxstep {

/// Adds whatever chunks the pack lacks, and returns the root: null if the blob is all zeros.
Digest store_blob(ChunkPack& pack, const Blob& blob);

/// Reads blobs from a pack. Consecutive launches have similar memory, so recent leaves are cached.
class BlobTreeReader {
 public:
  explicit BlobTreeReader(std::shared_ptr<const ChunkPack> pack) : pack_(std::move(pack)) {}

  /// Reads the tree's nodes, but none of its pages. The pages listed are subtracted from the budget
  /// `pages_left`, since a few nodes could otherwise describe more pages than memory holds.
  Blob load(std::uint64_t size, const Digest& root, std::uint64_t& pages_left);

 private:
  Blob::Page page_at(std::uint64_t index, const Digest& id) const;
  /// Null if the node names no page.
  std::shared_ptr<const Blob::Leaf> read_leaf(std::uint64_t number, const Digest& node) const;
  std::shared_ptr<const Blob::Leaf> kept_leaf(std::uint64_t number, const Digest& node);

  std::shared_ptr<const ChunkPack> pack_;
  std::map<std::pair<std::uint64_t, Digest>, std::shared_ptr<const Blob::Leaf>> leaves_;
};

}  // namespace ptxstep
