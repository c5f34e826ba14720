#pragma once

#include "snapshot/format/snapshot.hpp"

namespace ptxstep {

/// Returns the snapshot's path with ".zip" appended.
fs::path default_packed_path(const fs::path& snapshot);

/// Throws InputError unless `pack_snapshot` may write there.
void check_packed_destination(const fs::path& file, bool overwrite);

/// Checks all of the snapshot's data, writes it as one ZIP file, and returns that file's size.
/// `overwrite` replaces a packed snapshot, and never anything else.
std::uint64_t pack_snapshot(const Snapshot& snapshot, const fs::path& file, bool overwrite);

}  // namespace ptxstep
