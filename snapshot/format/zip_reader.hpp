#pragma once

#include <memory>
#include <string>
#include <vector>

#include "snapshot/format/file_part.hpp"

namespace ptxstep {

struct ZipMember {
  std::string name;  ///< With slashes between its parts. It is never used as a path.
  std::uint64_t place_in_directory = 0;
};

/// Whether a file's first bytes are those of a ZIP file, whole or not.
bool starts_like_a_zip(ByteSpan start);

/// An untrusted ZIP file.
class ZipReader {
 public:
  /// Throws InputError if it is truncated or damaged.
  explicit ZipReader(File file);

  const std::vector<ZipMember>& members() const { return members_; }

  /// A snapshot is read at random and from many threads, so a stored member is read in place, and a
  /// deflated one from a temporary file with no name. The CRC of a stored one is checked only if
  /// `checks_crc`, since that reads it all. Throws InputError.
  FilePart open(const ZipMember& member, bool checks_crc) const;

 private:
  struct Archive;

  std::shared_ptr<Archive> archive_;
  std::vector<ZipMember> members_;
};

}  // namespace ptxstep
