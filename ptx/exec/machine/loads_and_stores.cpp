#include "ptx/exec/machine/loads_and_stores.hpp"

#include "ptx/exec/machine/access.hpp"
#include "ptx/exec/machine/common_handlers.hpp"
#include "ptx/exec/machine/lanewise.hpp"
#include "ptx/exec/machine/window.hpp"
#include "ptx/exec/machine/word_access.hpp"
#include "ptx/exec/math/lanes.hpp"

namespace ptxstep::ptx {
namespace {

template <typename T>
Access access_by(const Op& op, AccessKind kind) {
  return {kind, op.modes.space, static_cast<std::uint32_t>(op.modes.count * sizeof(T))};
}

/// Loads for a whole warp. `place(lane)` returns the host address that a lane reads.
template <typename T, typename Place>
void load_all_lanes(const Op& op, Warp& warp, const Place& place) {
  using Stored = LaneStorage<T>;
  for (std::size_t i = 0; i < op.modes.count; ++i) {
    std::byte* const out = warp.at(op.slots[i + 1]);
    PTXSTEP_INDEPENDENT_LANES
    for (std::size_t lane = 0; lane < warp_size; ++lane) {
      write_unaligned(out + lane * sizeof(Stored),
                      math::resize<Stored>(read_unaligned<T>(place(lane) + i * sizeof(T))));
    }
  }
}

template <typename T, typename Place>
void load_some_lanes(const Op& op, Warp& warp, LaneMask lanes, const Place& place) {
  for (std::size_t i = 0; i < op.modes.count; ++i) {
    for (const unsigned lane : Lanes(lanes)) {
      warp.set(op.slots[i + 1], lane,
               math::resize<LaneStorage<T>>(read_unaligned<T>(place(lane) + i * sizeof(T))));
    }
  }
}

template <typename T, typename Place>
void store_some_lanes(const Op& op, Warp& warp, LaneMask lanes, const Place& place) {
  for (std::size_t i = 0; i < op.modes.count; ++i) {
    const LaneValues<T> values(warp.at(op.slots[i + 1]));
    for (const unsigned lane : Lanes(lanes)) {
      write_unaligned(place(lane) + i * sizeof(T), values[lane]);
    }
  }
}

template <typename T>
void run_load(const Op& op, Warp& warp, LaneMask lanes) {
  const Access access = access_by<T>(op, AccessKind::Load);
  Spread spread;
  if (!find_spread(op, warp, lanes, access, spread)) {
    HostPointers pointers;
    locate_one_by_one(op, warp, lanes, access, pointers);
    load_some_lanes<T>(op, warp, lanes, [&](std::size_t lane) { return pointers[lane]; });
    return;
  }
  const std::byte* const first = spread.first();
  const auto scattered = [&](std::size_t lane) { return first + spread.distances[lane]; };
  if (lanes != all_lanes) {
    load_some_lanes<T>(op, warp, lanes, scattered);
  } else if (spread.is_uniform) {
    std::array<std::byte, sizeof(T) * (std::tuple_size_v<decltype(op.slots)> - 1)> bytes;
    for (std::size_t i = 0; i < op.modes.count; ++i) {
      write_unaligned(&bytes[i * sizeof(T)], read_unaligned<T>(first + i * sizeof(T)));
    }
    load_all_lanes<T>(op, warp, [&](std::size_t /*lane*/) { return bytes.data(); });
  } else if (spread.is_consecutive && op.modes.count == 1) {
    load_all_lanes<T>(op, warp, [&](std::size_t lane) { return first + lane * sizeof(T); });
  } else {
    load_all_lanes<T>(op, warp, scattered);
  }
}

template <typename T>
void run_store(const Op& op, Warp& warp, LaneMask lanes) {
  const Access access = access_by<T>(op, AccessKind::Store);
  Spread spread;
  if (!find_spread(op, warp, lanes, access, spread)) {
    HostPointers pointers;
    locate_one_by_one(op, warp, lanes, access, pointers);
    store_some_lanes<T>(op, warp, lanes, [&](std::size_t lane) { return pointers[lane]; });
  } else if (spread.is_consecutive && op.modes.count == 1 && sizeof(T) == sizeof(LaneStorage<T>)) {
    std::memcpy(spread.first(), warp.at(op.slots[1]), warp_size * sizeof(T));
  } else {
    std::byte* const first = spread.first();
    store_some_lanes<T>(op, warp, lanes,
                        [&](std::size_t lane) { return first + spread.distances[lane]; });
  }
}

}  // namespace

void load_words_slowly(const Op& op, Warp& warp, LaneMask lanes) {
  run_load<std::uint32_t>(op, warp, lanes);
}

void store_words_slowly(const Op& op, Warp& warp, LaneMask lanes) {
  run_store<std::uint32_t>(op, warp, lanes);
}

Handler load_handler(Type type) {
  if (width_of(type) == 4) {
    return word_load_handler();
  }
  return by_any_integer_type(type, []<typename T>(T) { return &run_load<T>; });
}

Handler store_handler(Type type) {
  if (width_of(type) == 4) {
    return word_store_handler();
  }
  return by_any_integer_type(type,
                             []<typename T>(T) { return &run_store<std::make_unsigned_t<T>>; });
}

}  // namespace ptxstep::ptx
