#pragma once

// Reads a launch's memory by device address, and replaces cut data with stand-in values.

#include <array>
#include <functional>

#include "snapshot/model/cut.hpp"

namespace ptxstep {

/// Each byte range costs a few dozen bytes of the journal, and time in every trial.
constexpr std::size_t max_ranges = 16 * kib;

enum class StandIn : std::uint8_t {
  Zeros,
  Ones,      ///< Encoded in the buffer's element type, as is Counting.
  Counting,  ///< Small values, each different from its neighbours.
  Huge,      ///< Bytes of 0x7F.
  MinusOne,  ///< Bytes of 0xFF.
};

inline constexpr std::array mild_stand_ins{StandIn::Zeros, StandIn::Ones, StandIn::Counting};

/// Returns a copy of the launch, with `change` applied to its Cut.
Launch with_cut(Launch launch, const std::function<void(Cut&)>& change);
Launch with_blocks(Launch launch, RangeSet blocks);
Launch with_stand_ins(Launch launch, const RangeSet& addresses, StandIn stand_in);

/// Returns the addresses that still hold the program's data. Pages of zeros, stand-ins and
/// variables that have their initial values are excluded.
RangeSet program_data(const Launch& launch);

/// Returns the words within `addresses` that point into a buffer.
RangeSet stored_pointers(const Launch& launch, const RangeSet& addresses);

/// Returns the bytes at `addresses` as `outcome` leaves them, concatenated.
Bytes read_addresses(const Launch& launch, const Outcome& outcome, const RangeSet& addresses);

/// Returns the buffer's elements within `addresses` that differ between contents `a` and `b`.
RangeSet differing_elements(const Buffer& buffer, const Blob& a, const Blob& b,
                            const RangeSet& addresses, std::uint64_t element_size);

ElementType element_type_in(const Launch& launch, std::size_t buffer);

/// The first few ranges, as "idx[5]" or "x[256..511]".
std::string describe_addresses(const Launch& launch, const RangeSet& addresses,
                               std::size_t maximum);

}  // namespace ptxstep
