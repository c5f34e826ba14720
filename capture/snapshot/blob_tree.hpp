#pragma once

// A blob is stored as a tree of chunks, so that a record names any amount of memory by one digest,
// and a launch that changes one page adds only that page and the nodes above it.

#include <memory>

#include "capture/snapshot/chunk_pack.hpp"

namespace ptxstep {

/// Adds whatever chunks the pack lacks, and returns the root: null if the blob is all zeros.
Digest store_blob(ChunkPack& pack, const Blob& blob);

/// Reads the tree's nodes, but none of its pages. `pages_left` is how many more pages may be
/// listed, and is reduced: a few nodes could otherwise describe more pages than memory holds.
Blob load_blob(const std::shared_ptr<const ChunkPack>& pack, std::uint64_t size, const Digest& root,
               std::uint64_t& pages_left);

}  // namespace ptxstep
