#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/range_set.hpp"
#include "snapshot/model/outcome.hpp"

namespace ptxstep {

/// Devices list the blocks that run, one by one.
constexpr std::uint64_t max_kept_blocks = 16 * mib;

/// What `shrink` left of a launch. Its shape and its buffers' addresses and sizes are as they were.
struct Cut {
  /// The numbers of the blocks that run, x first, in whole clusters. Empty for all.
  RangeSet blocks;
  /// The others were seen to change no result, so a GPU may run its binary as it is.
  bool may_run_all_blocks = false;

  // These hold addresses.
  RangeSet removed;    ///< The contents here are stand-ins.
  RangeSet ignored;    ///< What is written here is left out of the outcome.
  RangeSet unwritten;  ///< Of poisoned buffers, what no earlier launch wrote.

  RangeSet replaced_parameters;  ///< Places in the parameter bytes that hold stand-ins.

  // How the failure shows.
  bool needs_checkers = false;
  std::uint64_t seed = 0;
  std::optional<double> timeout_seconds;
};

std::uint64_t block_number(const Dim3& block, const Dim3& grid);
Dim3 block_at(std::uint64_t number, const Dim3& grid);

/// The blocks that a cut keeps. Empty for all.
std::vector<Dim3> kept_blocks(const Launch& launch);
/// "block (3,0,0) of 4096", "12 of 4096 blocks" or "all 4096 blocks".
std::string describe_kept_blocks(const Launch& launch);

RangeSet addresses_of(const Buffer& buffer);
/// Of all its buffers.
RangeSet addresses_of(const Launch& launch);

/// Those of the addresses that lie in a buffer, counted from its start.
std::vector<ByteRange> offsets_in(const Buffer& buffer, const RangeSet& addresses);

/// Whether `shrink` left values in a buffer that are not the program's: after the launch has had
/// that outcome, or with none, before it.
bool holds_stand_ins(const Launch& launch, std::size_t buffer, const Outcome* outcome);
bool is_replaced_parameter(const Launch& launch, std::uint32_t position);

/// Takes out of an outcome what the launch's cut ignores.
void drop_ignored_writes(const Launch& launch, Outcome& outcome);

}  // namespace ptxstep
