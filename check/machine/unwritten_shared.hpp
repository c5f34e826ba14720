#pragma once

#include "check/core/context.hpp"

namespace ptxstep::ptx {

/// The reads of unwritten shared memory at one place in the code.
struct UnwrittenRead {
  Finding finding;  ///< Of the first.
  ByteRange bytes;  ///< Covers them all.
};

/// Lists the reads of shared memory that nothing was seen to write. With no events of values it
/// cannot tell whether a read matters, so these are only suspects.
class UnwrittenShared {
 public:
  explicit UnwrittenShared(Context& context) : context_(context) {}

  void on(const BlockStart& start) { written_.start(start.resident).assign(start.shared.end, 0); }
  void on(const MemoryAccess& event);

  /// In the order in which they were met.
  const std::vector<UnwrittenRead>& suspects() const { return suspects_; }

 private:
  void suspect(const MemoryAccess& event, unsigned lane, std::uint64_t address);

  Context& context_;
  PerBlock<std::vector<char>> written_;
  std::map<std::uint64_t, std::size_t> by_place_;
  std::vector<UnwrittenRead> suspects_;
};

}  // namespace ptxstep::ptx
