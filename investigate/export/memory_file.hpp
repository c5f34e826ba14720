#pragma once

#include <unordered_map>

#include "base/blob.hpp"
#include "base/files.hpp"

namespace ptxstep {

/// Writes a reproducer's memory.bin, which assets/files.hpp reads. Each distinct page is stored
/// once, and pages of zeros are not stored.
class MemoryFile {
 public:
  explicit MemoryFile(File file) : file_(std::move(file)) {}

  /// Stores the contents, and returns the file offset of their list of extents.
  std::uint64_t add(const Blob& contents);
  std::uint64_t size() const { return end_; }

 private:
  std::uint64_t append(ByteSpan bytes);

  File file_;
  std::uint64_t end_ = 0;
  std::unordered_map<Digest, std::uint64_t, DigestHash> positions_;
};

}  // namespace ptxstep
