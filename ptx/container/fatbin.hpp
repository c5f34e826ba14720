#pragma once

#include <cstdint>
#include <vector>

#include "base/bytes.hpp"
#include "ptx/container/image_kind.hpp"

// A damaged fatbin throws InputError with the cause; the caller knows which file to name.

namespace ptxstep::ptx {

enum class Compression { None, Lz4, Zstd };

struct FatbinEntry {
  ImageKind kind = ImageKind::Unknown;  ///< Unknown for LTO IR and the like.
  int architecture = 0;                 ///< Such as 90.
  bool is_specific = false;             ///< For that architecture alone, as sm_90a is.
  Compression compression = Compression::None;
  std::uint64_t offset = 0;  ///< Where the stored bytes start in the fatbin.
  std::uint64_t stored_size = 0;
  std::uint64_t size = 0;  ///< Once decompressed.
  /// `nvcc --concat` compresses several entries together, so that they share their stored bytes.
  std::uint64_t group_size = 0;  ///< The decompressed size of the stored bytes.
  std::uint64_t offset_in_group = 0;
};

bool is_fatbin(ByteSpan bytes);
/// Returns the length of a fatbin in this process's memory, as its header gives it.
std::uint64_t fatbin_extent(const std::byte* start);

/// Also reads several fatbins laid end to end, as in a program's .nv_fatbin section. Entries that
/// were compressed together are listed one by one.
std::vector<FatbinEntry> fatbin_entries(ByteSpan fatbin);

/// Returns the entry's decompressed bytes. PTX comes without trailing NULs.
Bytes extract(ByteSpan fatbin, const FatbinEntry& entry);

/// Whether a GPU of that architecture can run the entry.
bool can_load(const FatbinEntry& entry, int architecture);

}  // namespace ptxstep::ptx
