#pragma once

#include <optional>

#include "ptx/exec/lower/decoder.hpp"
#include "ptx/exec/machine/access.hpp"
#include "ptx/exec/math/reduction.hpp"
#include "ptx/exec/program/address_space.hpp"

// What the asynchronous instructions have in common.

namespace ptxstep::ptx {

/// The instruction has to name this space next.
void take_space_of(Decoder& d, Space space);
/// For an instruction that may name shared memory, or else uses generic addresses.
Space take_shared_or_generic(Decoder& d);

/// The whole of an address in `space`, as 64 bits. An op has room for only one offset, and these
/// instructions have up to three addresses.
Slot whole_address(Decoder& d, const Address& address, Space space);
Slot next_whole_address(Decoder& d, Space space);

/// The next operand, which has to be a constant.
std::uint32_t next_count(Decoder& d);

/// Takes the modifier of those that signal an mbarrier, which they must have.
void take_signal(Decoder& d);
math::Reduction take_bulk_reduction(Decoder& d);
/// Takes the type that goes with a reduction into shared or global memory.
Modes take_reduction_modes(Decoder& d, Space space);

/// The shared addresses that a load goes to: the one it names, or with .multicast::cluster the same
/// place in each block of a mask.
template <typename Deliver>
void for_each_recipient(std::optional<std::uint16_t> mask, std::uint64_t destination,
                        std::uint64_t mbarrier, const Deliver& deliver) {
  if (!mask) {
    deliver(destination, mbarrier);
    return;
  }
  for (const unsigned rank : Lanes(*mask)) {
    deliver(in_block_of_rank(destination, rank), in_block_of_rank(mbarrier, rank));
  }
}

void lower_commit_group(Decoder& d, Asynchrony kind);
void lower_wait_group(Decoder& d, Asynchrony kind, std::uint32_t max_pending);

}  // namespace ptxstep::ptx
