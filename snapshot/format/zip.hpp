#pragma once

#include <memory>
#include <string>
#include <vector>

#include "snapshot/format/file_part.hpp"

// ZIP files, through libzip. It is loaded on first use, so everything else works without it.

namespace ptxstep {

/// Whether a file's first bytes are those of a ZIP file, whole or not.
bool starts_like_a_zip(ByteSpan start);

/// Reads an untrusted ZIP file. Only one thread may use it, but any may read what it has opened.
class ZipReader {
 public:
  /// Throws InputError if it is truncated or damaged.
  explicit ZipReader(File file);

  /// The members' names, with slashes between their parts. They are never used as paths.
  std::vector<std::string> names() const;

  enum class Crc : std::uint8_t { Check, Skip };
  /// A stored member is read in place. A deflated one is inflated to a temporary file, which always
  /// checks its CRC. Throws InputError if it is damaged.
  FilePart open(std::size_t index, Crc crc) const;

 private:
  struct Archive;
  std::shared_ptr<const Archive> archive_;
};

struct ZipMember {
  std::string name;
  FilePart contents;
};

/// Creates a ZIP file with a folder, whose name ends in a slash, and stores `members` in that
/// folder uncompressed. Only their owner can access them once unzipped. `shown` is for messages.
void write_zip(const fs::path& path, const fs::path& shown, const std::string& folder,
               const std::vector<ZipMember>& members);

}  // namespace ptxstep
