#pragma once

// An access to memory, as the Sanitizer API describes it to a patch.

#include "patch_format.hpp"

namespace ptxstep::patch {

// The Sanitizer API's flags.
constexpr U32 reads = 1;
constexpr U32 writes = 2;
constexpr U32 prefetches = 8;

/// In a cluster, the bits above these say whose shared memory an address is in.
constexpr U32 shared_offset_mask = 0xFFFFFF;
constexpr U64 local_window = 1U << 24U;

#define INLINE __device__ __forceinline__

template <typename T>
INLINE T now(const T& word) {
  return *static_cast<const volatile T*>(&word);
}

/// Thousands of threads say the same, and most need only look.
INLINE void set_bits(U32& word, U32 bits) {
  if ((word & bits) != bits) {
    atomicOr(&word, bits);
  }
}

INLINE U64 mixed(U64 hash, U64 word) {
  hash = (hash ^ word) * 0xBF58476D1CE4E5B9;
  return hash ^ (hash >> 32U);
}

struct Access {
  Space space;
  Direction direction;
  U64 address;
  U32 size;
  U32 used;  ///< A bit for each byte. The compiler widens loads.
  const void* value;
};

INLINE Direction direction_of(U32 flags, const void* data) {
  if ((flags & writes) == 0) {
    return Direction::Load;
  }
  return (flags & reads) != 0 || data == nullptr ? Direction::Atomic : Direction::Store;
}

INLINE Access access_of(Space space, U64 address, U32 size, U32 flags, const void* data) {
  const U32 all = size >= 32 ? ~0U : (1U << size) - 1;
  if ((flags & writes) == 0) {
    const U32 used = data != nullptr ? *static_cast<const U32*>(data) & all : all;
    return {space, Direction::Load, address, size, used != 0 ? used : all, nullptr};
  }
  return {space, direction_of(flags, data), address, size, all, data};
}

INLINE U32 uses_of(U64 address, U32 size, Direction direction) {
  return ((static_cast<U32>(address) | size) & 15U) |
         (direction == Direction::Load ? was_loaded : was_stored) |
         (direction == Direction::Atomic ? had_atomics : 0);
}

/// The last range that starts at or before the address, or else the first.
INLINE Range* range_before(State& state, U64 address) {
  auto* low = reinterpret_cast<Range*>(reinterpret_cast<char*>(&state) + state.ranges_at);
#pragma unroll 1
  for (U32 count = state.range_count; count > 1; count -= count / 2) {
    low += low[count / 2].begin <= address ? count / 2 : 0;
  }
  return low;
}

INLINE U64 number_of(const void* pointer) { return reinterpret_cast<U64>(pointer); }

INLINE Access range_access(Space space, Direction direction, U64 address, U32 size) {
  return {space, direction, address, size, size >= 32 ? ~0U : (1U << size) - 1, nullptr};
}

}  // namespace ptxstep::patch
