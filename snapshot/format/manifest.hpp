#pragma once

#include <cstdint>
#include <optional>

#include "snapshot/format/snapshot_files.hpp"

namespace ptxstep {

struct SnapshotFileSizes {
  std::uint64_t journal = 0;
  std::uint64_t pack = 0;
  std::uint64_t index = 0;

  friend bool operator==(const SnapshotFileSizes&, const SnapshotFileSizes&) = default;
};

/// Returns the sizes that a finished snapshot's files must have, or nothing if it is unfinished.
/// Throws InputError if the snapshot is too new or corrupt.
std::optional<SnapshotFileSizes> read_manifest(const SnapshotFiles& files);

void write_unfinished_manifest(const fs::path& folder);

/// Declares that the snapshot holds all that it was meant to.
void mark_snapshot_finished(const fs::path& folder);

}  // namespace ptxstep
