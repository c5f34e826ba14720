#pragma once

#include <string>
#include <vector>

#include "snapshot/format/file_part.hpp"

namespace ptxstep {

struct ZipMember {
  std::string name;  ///< With slashes between its parts. It is never used as a path.
  std::uint16_t flags = 0;
  std::uint16_t method = 0;
  std::uint32_t crc = 0;
  std::uint64_t stored_size = 0;
  std::uint64_t size = 0;
  std::uint64_t header_offset = 0;
};

/// Whether a file's first bytes are those of a ZIP file, whole or not.
bool starts_like_a_zip(ByteSpan start);

/// Reads an untrusted ZIP file. Snapshots need random access from many threads, and so each
/// member's offset, but ZIP libraries offer streams. Debian 12's minizip gives offsets, but
/// misreads ZIP64.
class ZipReader {
 public:
  /// Throws InputError if it is truncated or damaged.
  explicit ZipReader(File file);

  const std::vector<ZipMember>& members() const { return members_; }

  /// An uncompressed member is read in place. A deflated one is inflated to a temporary file.
  FilePart open(const ZipMember& member) const;
  /// Reads all of an opened member. Throws InputError if it is damaged.
  void check_crc(const ZipMember& member, const FilePart& contents) const;

 private:
  void read_directory(ByteSpan directory, std::uint64_t count);
  std::uint64_t data_offset(const ZipMember& member) const;

  FilePart archive_;
  std::uint64_t directory_offset_ = 0;
  std::vector<ZipMember> members_;
};

}  // namespace ptxstep
