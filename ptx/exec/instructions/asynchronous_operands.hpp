#pragma once

#include "ptx/exec/lower/decoder.hpp"
#include "ptx/exec/machine/access.hpp"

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

void lower_commit_group(Decoder& d, Asynchrony kind);
void lower_wait_group(Decoder& d, Asynchrony kind, std::uint32_t most_pending);

}  // namespace ptxstep::ptx
