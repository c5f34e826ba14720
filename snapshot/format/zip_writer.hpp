#pragma once

#include <string>

#include "snapshot/format/file_part.hpp"

namespace ptxstep {

/// Writes a ZIP file of uncompressed members, which only their owner can access once unzipped.
class ZipWriter {
 public:
  explicit ZipWriter(File file) : file_(std::move(file)) {}

  /// `name` ends in a slash.
  void add_folder(const std::string& name);
  /// Adds the first `size` bytes of `contents`.
  void add_file(const std::string& name, const FilePart& contents, std::uint64_t size);
  /// Returns the file's size.
  std::uint64_t finish();

 private:
  void add(const std::string& name, std::uint32_t mode, const FilePart& contents,
           std::uint64_t size);

  File file_;
  std::uint64_t end_ = 0;
  std::uint16_t count_ = 0;
  std::string directory_;
};

}  // namespace ptxstep
