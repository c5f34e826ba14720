#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/range_set.hpp"
#include "snapshot/model/outcome.hpp"

namespace ptxstep {

/// Devices list the kept blocks one by one, so their number is limited.
constexpr std::uint64_t max_kept_blocks = 16 * mib;

/// What `shrink` kept of a launch. The shape and the buffers' addresses and sizes are unchanged.
struct Cut {
  /// The linear numbers of the blocks that run, x fastest, in whole clusters. Empty means all.
  RangeSet blocks;
  /// The removed blocks were seen to change no result, so a GPU may run the unmodified binary.
  bool may_run_all_blocks = false;

  // These three hold ranges of addresses.
  RangeSet removed;    ///< Contents replaced with placeholders.
  RangeSet ignored;    ///< Writes here are left out of the outcome.
  RangeSet unwritten;  ///< The parts of poisoned buffers that no earlier launch wrote.

  RangeSet replaced_parameters;  ///< Offsets of the parameter bytes that are placeholders.

  // The settings that reproduce the failure.
  bool needs_checkers = false;
  std::uint64_t seed = 0;
  std::optional<double> timeout_seconds;
};

std::uint64_t block_number(const Dim3& block, const Dim3& grid);
Dim3 block_at(std::uint64_t number, const Dim3& grid);

/// Returns the blocks that the launch's cut keeps. Empty means all.
std::vector<Dim3> kept_blocks(const Launch& launch);
/// "block (3,0,0) of 4096", "12 of 4096 blocks" or "all 4096 blocks".
std::string describe_kept_blocks(const Launch& launch);

RangeSet addresses_of(const Buffer& buffer);
/// Returns the addresses of all the launch's buffers.
RangeSet addresses_of(const Launch& launch);

/// Returns the `addresses` that lie in the buffer, as offsets from its start.
std::vector<ByteRange> offsets_in(const Buffer& buffer, const RangeSet& addresses);

/// Whether `shrink` left values in the buffer that are not the program's. The answer is for after
/// the launch if `outcome` is given, and otherwise for before it.
bool holds_stand_ins(const Launch& launch, std::size_t buffer, const Outcome* outcome);
bool is_replaced_parameter(const Launch& launch, std::uint32_t position);

/// Removes from the outcome the writes that the launch's cut ignores.
void drop_ignored_writes(const Launch& launch, Outcome& outcome);

}  // namespace ptxstep
