#pragma once

#include <optional>
#include <span>
#include <vector>

#include "capture/protocol/messages.hpp"

namespace ptxstep {

/// The program's pools as one launch finds them.
class PoolView {
 public:
  PoolView() = default;
  /// `ranges` must outlive the view.
  PoolView(std::span<const PoolRange> ranges, const LaunchDescription& launch);

  /// Whether the address lies in memory all of whose blocks are known.
  bool is_pooled(DeviceAddress address) const;

  /// The block that holds the address, if the program has one there.
  std::optional<PoolRange> block_at(DeviceAddress address) const;
  /// The block that a pointer into the pool's free memory most likely means.
  std::optional<PoolRange> block_meant_by(DeviceAddress address) const;

 private:
  using Layer = std::vector<const PoolRange*>;  ///< By address, with no overlaps.

  std::span<const PoolRange> ranges_;
  PoolTime time_ = 0;
  Layer segments_;
  Layer captured_;  ///< For a graph's node, the blocks from when it was captured.
  Layer current_;
};

}  // namespace ptxstep
