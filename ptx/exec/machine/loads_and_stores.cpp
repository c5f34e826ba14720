#include "ptx/exec/machine/loads_and_stores.hpp"

#include "ptx/exec/instructions/common_handlers.hpp"
#include "ptx/exec/machine/access.hpp"
#include "ptx/exec/machine/lanewise.hpp"
#include "ptx/exec/math/lanes.hpp"

namespace ptxstep::ptx {
namespace {

template <typename T>
HostPointers locate_elements(const Op& op, Warp& warp, LaneMask lanes, AccessKind kind) {
  HostPointers pointers;
  const auto size = static_cast<std::uint32_t>(op.modes.count * sizeof(T));
  locate_lanes(op, warp, lanes, {kind, op.modes.space, size}, pointers);
  return pointers;
}

template <typename T>
void run_load(const Op& op, Warp& warp, LaneMask lanes) {
  using Stored = LaneStorage<T>;
  const HostPointers pointers = locate_elements<T>(op, warp, lanes, AccessKind::Load);
  for (std::size_t i = 0; i < op.modes.count; ++i) {
    std::byte* const out = warp.at(op.slots[i + 1]);
    const auto load_lane = [&](std::size_t lane) {
      write_unaligned(out + lane * sizeof(Stored),
                      math::resize<Stored>(read_unaligned<T>(pointers[lane] + i * sizeof(T))));
    };
    if (lanes == all_lanes) {
#pragma GCC unroll 8
      for (std::size_t lane = 0; lane < warp_size; ++lane) {
        load_lane(lane);
      }
    } else {
      for (const unsigned lane : Lanes(lanes)) {
        load_lane(lane);
      }
    }
  }
}

template <typename T>
void run_store(const Op& op, Warp& warp, LaneMask lanes) {
  const HostPointers pointers = locate_elements<T>(op, warp, lanes, AccessKind::Store);
  for (std::size_t i = 0; i < op.modes.count; ++i) {
    const LaneValues<T> values(warp.at(op.slots[i + 1]));
    for (const unsigned lane : Lanes(lanes)) {
      write_unaligned(pointers[lane] + i * sizeof(T), values[lane]);
    }
  }
}

}  // namespace

Handler load_handler(Type type) {
  return by_any_integer_type(type, []<typename T>(T) { return &run_load<T>; });
}

Handler store_handler(Type type) {
  return by_any_integer_type(type,
                             []<typename T>(T) { return &run_store<std::make_unsigned_t<T>>; });
}

}  // namespace ptxstep::ptx
