#pragma once

#include <optional>

#include "base/files.hpp"

namespace ptxstep {

/// A whole file, or a byte range of one that is read as though it were a file.
class FilePart {
 public:
  FilePart() = default;
  /// Covers all of `file`, even as it grows.
  explicit FilePart(File file) : file_(std::move(file)) {}
  /// The caller must have checked that the range lies in `file`. `path` is for messages.
  FilePart(const File& file, std::uint64_t start, std::uint64_t size, const fs::path& path);

  /// The underlying file. Write to it only if the part is a whole file.
  const File& file() const { return file_; }
  const fs::path& path() const { return file_.path(); }
  /// Its offset in the underlying file.
  std::uint64_t start() const { return start_; }
  std::uint64_t size() const { return size_ ? *size_ : file_.size(); }

  /// Fills `out`, or throws InputError if the part ends first.
  void read_at(std::uint64_t offset, MutableByteSpan out) const;
  Bytes read(std::uint64_t offset, std::size_t size) const;

 private:
  File file_;
  std::uint64_t start_ = 0;
  std::optional<std::uint64_t> size_;
};

}  // namespace ptxstep
