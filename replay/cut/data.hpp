#pragma once

// A launch's memory by device address, and stand-ins for what is cut from it.

#include <array>
#include <functional>

#include "snapshot/model/cut.hpp"

namespace ptxstep {

/// Each byte range costs a few dozen bytes of the journal, and time in every trial.
constexpr std::size_t max_ranges = 16 * kib;

enum class StandIn : std::uint8_t {
  Zeros,
  Ones,      ///< In the buffer's element type, as is the next.
  Counting,  ///< Small, and unlike their neighbours.
  Huge,      ///< Bytes of 0x7F.
  MinusOne,  ///< Bytes of 0xFF.
};

inline constexpr std::array mild_stand_ins{StandIn::Zeros, StandIn::Ones, StandIn::Counting};

/// A copy of the launch, with a change to its cut.
Launch with_cut(Launch launch, const std::function<void(Cut&)>& change);
Launch with_blocks(Launch launch, RangeSet blocks);
Launch with_stand_ins(Launch launch, const RangeSet& addresses, StandIn stand_in);

/// Where the launch still holds the program's data: not pages of zeros, nor stand-ins, nor
/// variables that are as the code initialises them.
RangeSet program_data(const Launch& launch);

/// Among those addresses, the words that point into a buffer.
RangeSet stored_pointers(const Launch& launch, const RangeSet& addresses);

/// The bytes at those addresses, end to end, after the launch has had that outcome.
Bytes read_addresses(const Launch& launch, const Outcome& outcome, const RangeSet& addresses);

/// The elements of a buffer, among those addresses, in which two of its states differ.
RangeSet differing_elements(const Buffer& buffer, const Blob& a, const Blob& b,
                            const RangeSet& addresses, std::uint64_t element_size);

ElementType element_type_in(const Launch& launch, std::size_t buffer);

/// The first few ranges, as "idx[5]" or "x[256..511]".
std::string describe_addresses(const Launch& launch, const RangeSet& addresses,
                               std::size_t maximum);

}  // namespace ptxstep
