#pragma once

#include <vector>

#include "ptx/exec/lower/decoder.hpp"

// What loads, stores and atomics have in common.

namespace ptxstep::ptx {

/// Takes .volatile, .acquire and their like, with any scope, and says whether there was one. The
/// CPU's accesses are all in order, so they matter only as a sign that threads communicate.
bool take_ordering(Decoder& d);

/// Takes the modifiers that only guide caches. Returns whether a cache policy operand follows.
bool take_cache_hints(Decoder& d);

/// Takes .v2, .v4 or .v8 and returns the length, or 1 if there is none.
std::uint8_t take_vector_length(Decoder& d);

/// Takes a type, a space and a vector length. A .b128 becomes two elements of 64 bits.
Modes take_accessed_type(Decoder& d, TypeSet types);

/// Takes the next operand and returns its parts, of which there must be `count`.
std::vector<Operand> next_elements(Decoder& d, std::size_t count);

Address next_address(Decoder& d, Space space);

/// Emits an op whose first slot is the address, followed by `values`.
Op& emit_access(Decoder& d, Handler handler, const Address& address,
                const std::vector<Slot>& values, Modes modes);

/// Marks an access by which a thread may wait for another.
void note_communication(Decoder& d, Op& op);

}  // namespace ptxstep::ptx
