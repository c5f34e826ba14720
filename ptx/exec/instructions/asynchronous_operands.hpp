#pragma once

#include <optional>

#include "ptx/exec/lower/decoder.hpp"
#include "ptx/exec/machine/access.hpp"
#include "ptx/exec/math/reduction.hpp"
#include "ptx/exec/program/address_space.hpp"

// What the asynchronous instructions have in common.

namespace ptxstep::ptx {

/// Takes the instruction's next state space, which must be `space`.
void take_space_of(Decoder& d, Space space);
/// Takes a shared state space if the instruction names one, and otherwise returns Generic.
Space take_shared_or_generic(Decoder& d);

/// Returns a 64-bit slot that holds base plus offset. An op has room for only one offset, and these
/// instructions have up to three addresses.
Slot whole_address(Decoder& d, const Address& address, Space space);
Slot next_whole_address(Decoder& d, Space space);

/// Takes the next operand, which must be a constant.
std::uint32_t next_count(Decoder& d);

/// Takes .mbarrier::complete_tx::bytes, which an instruction that signals an mbarrier must have.
void take_signal(Decoder& d);
math::Reduction take_bulk_reduction(Decoder& d);
/// Takes the type that goes with a reduction into shared or global memory.
Modes take_reduction_modes(Decoder& d, Space space);

/// Calls `deliver` with a load's destination and mbarrier. With .multicast::cluster, it does so for
/// the same offsets in each block of `mask`.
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
