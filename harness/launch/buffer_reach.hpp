#pragma once

#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "snapshot/model/launch.hpp"

namespace ptxstep {

/// Which buffers a launch can reach by following pointers. Giving every launch every buffer would
/// cost the product of their numbers. `buffers` are always the same ones, by rising address.
class BufferReach {
 public:
  /// The place of the buffer that an address lies in or just past.
  static std::optional<std::size_t> target_of(const std::vector<Buffer>& buffers,
                                              std::uint64_t address);
  /// Adds the buffers that the words of `bytes` point to. Words start every `stride` bytes.
  static void add_targets_in(const std::vector<Buffer>& buffers, ByteSpan bytes, std::size_t stride,
                             std::set<std::size_t>& places);

  /// Adds to `places` all that they point to, or ever did, and so on from there.
  void close(const std::vector<Buffer>& buffers, std::set<std::size_t>& places);

 private:
  struct Scan {
    Blob contents;  ///< As they were when last looked at.
    std::set<std::size_t> targets;
  };

  const std::set<std::size_t>& targets_of(const std::vector<Buffer>& buffers, std::size_t place);

  std::unordered_map<std::size_t, Scan> scans_;
};

}  // namespace ptxstep
