#pragma once

// The constants and errors of the snapshot format. docs/snapshot-format.md is its specification.

#include <cstdint>
#include <string_view>

#include "base/files.hpp"

namespace ptxstep {

constexpr std::uint64_t snapshot_format_version = 1;
/// The oldest reader version that can open the snapshots that this version writes.
constexpr std::uint64_t snapshot_oldest_reader = 1;

constexpr const char* manifest_file_name = "snapshot.json";
constexpr const char* journal_file_name = "journal.jsonl";
constexpr const char* pack_file_name = "chunks.pack";
constexpr const char* index_file_name = "chunks.index";

constexpr std::uint64_t largest_buffer = 1024 * gib;
constexpr std::uint64_t largest_code_file = gib;
constexpr std::uint64_t largest_record = 64 * mib;
/// The limit on the bytes of non-zero pages in one launch or outcome.
constexpr std::uint64_t max_data_in_a_launch = 512 * gib;

class CorruptSnapshotError : public InputError {
 public:
  CorruptSnapshotError(std::string_view place, std::string_view cause)
      : InputError("{}: the snapshot is corrupt: {}", place, cause) {}
};

/// Opens one of a snapshot's files. A link or a device in its place is refused, so that nothing in
/// the folder leads outside it.
File open_snapshot_file(const fs::path& folder, const char* name);

}  // namespace ptxstep
