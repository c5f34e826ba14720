#pragma once

#include <unordered_map>

#include "base/blob.hpp"
#include "base/files.hpp"

namespace ptxstep {

/// A reproducer's memory.bin, as assets/files.hpp reads it. Each page is stored once, and zeros not
/// at all.
class MemoryFile {
 public:
  explicit MemoryFile(File file) : file_(std::move(file)) {}

  /// Returns where the list of the contents' extents lies.
  std::uint64_t add(const Blob& contents);
  std::uint64_t size() const { return end_; }

 private:
  std::uint64_t append(ByteSpan bytes);

  File file_;
  std::uint64_t end_ = 0;
  std::unordered_map<Digest, std::uint64_t, DigestHash> positions_;
};

}  // namespace ptxstep
