#pragma once

#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "snapshot/model/launch.hpp"

namespace ptxstep {

/// Finds the buffers that a launch can reach through pointers, since giving every launch every
/// buffer would be quadratic. Every call must pass the same `buffers`, sorted by address.
class BufferReach {
 public:
  /// Returns the index of the buffer that an address lies in or just past.
  static std::optional<std::size_t> target_of(const std::vector<Buffer>& buffers,
                                              std::uint64_t address);
  /// Adds the buffers that the words of `bytes` point to. Words start every `stride` bytes.
  static void add_targets_in(const std::vector<Buffer>& buffers, ByteSpan bytes, std::size_t stride,
                             std::set<std::size_t>& places);

  /// Adds to `places` every buffer that those in it point to, or once pointed to, transitively.
  void close(const std::vector<Buffer>& buffers, std::set<std::size_t>& places);

 private:
  struct Scan {
    Blob contents;  ///< The contents at the last scan.
    std::set<std::size_t> targets;
  };

  const std::set<std::size_t>& targets_of(const std::vector<Buffer>& buffers, std::size_t place);

  std::unordered_map<std::size_t, Scan> scans_;
};

}  // namespace ptxstep
