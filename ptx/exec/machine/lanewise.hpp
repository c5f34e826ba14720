#pragma once

#include <array>
#include <bit>
#include <type_traits>
#include <utility>

#include "ptx/exec/machine/state.hpp"
#include "ptx/warp/lane_values.hpp"

// Turns a function of one lane's values into a handler for a whole warp.

namespace ptxstep::ptx {

template <typename T>
LaneStorage<T> stored_bits(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<LaneStorage<T>>(value);
  } else {
    return static_cast<LaneStorage<T>>(value);
  }
}

/// `Function` is also applied to inactive lanes, so it must be safe for any values.
template <auto Function, typename = decltype(Function)>
struct Lanewise;

template <auto Function, typename Result, typename... Arguments>
struct Lanewise<Function, Result (*)(Arguments...)> {
  [[gnu::flatten]] static void portable(const Op& op, Warp& warp, LaneMask lanes) {
    bind(op, warp, lanes, std::index_sequence_for<Arguments...>());
  }

  PTXSTEP_WIDE_VECTORS static void wide(const Op& op, Warp& warp, LaneMask lanes) {
    bind(op, warp, lanes, std::index_sequence_for<Arguments...>());
  }

 private:
  template <std::size_t... Index>
  static void bind(const Op& op, Warp& warp, LaneMask lanes,
                   std::index_sequence<Index...> /*indices*/) {
    if constexpr (std::is_same_v<Result, bool>) {
      const LaneMask results = test(LaneValues<Arguments>(warp.at(op.slots[Index + 1]))...);
      // A variant of 1 asks for the opposite test.
      warp.set_predicate(op.slots[0], lanes, op.modes.variant != 0 ? ~results : results);
    } else {
      compute(warp.at(op.slots[0]), lanes, LaneValues<Arguments>(warp.at(op.slots[Index + 1]))...);
    }
  }

  static LaneMask test(LaneValues<Arguments>... sources) {
    LaneMask results = 0;
    PTXSTEP_INDEPENDENT_LANES
    for (std::size_t lane = 0; lane < warp_size; ++lane) {
      results |= lane_bits<LaneMask>[lane] & (Function(sources[lane]...) ? all_lanes : 0);
    }
    return results;
  }

  template <std::size_t Begin, std::size_t End>
  static void compute_range(std::byte* out, LaneValues<Arguments>... sources) {
    PTXSTEP_INDEPENDENT_LANES
    for (std::size_t lane = Begin; lane < End; ++lane) {
      write_unaligned(out + lane * sizeof(LaneStorage<Result>),
                      stored_bits(Function(sources[lane]...)));
    }
  }

  static void compute(std::byte* out, LaneMask lanes, LaneValues<Arguments>... sources) {
    using Bits = LaneStorage<Result>;
    if (lanes == all_lanes) [[likely]] {
      if constexpr (std::is_integral_v<Result> && sizeof(Result) == 8) {
        // Addresses are computed so often that it pays to take two halves, each unrolled fully.
        compute_range<0, warp_size / 2>(out, sources...);
        compute_range<warp_size / 2, warp_size>(out, sources...);
      } else {
        compute_range<0, warp_size>(out, sources...);
      }
      return;
    }
    PTXSTEP_INDEPENDENT_LANES
    for (std::size_t lane = 0; lane < warp_size; ++lane) {
      std::byte* at = out + lane * sizeof(Bits);
      const Bits on = lane_selector<Bits>(lanes, lane);
      const Bits result = stored_bits(Function(sources[lane]...));
      write_unaligned<Bits>(at, (result & on) | (read_unaligned<Bits>(at) & ~on));
    }
  }
};

/// Returns a vectorised handler, for the common instructions. Each use compiles two loops, both in
/// a portable and in a wide-vector version.
template <auto Function>
Handler lanewise() {
  using Loops = Lanewise<Function>;
  return has_wide_vectors() ? Loops::wide : Loops::portable;
}

/// The handler for rarer instructions. Calls `op.scalar` for each active lane, with operands of
/// `op.widths`.
void run_scalar(const Op& op, Warp& warp, LaneMask lanes);

}  // namespace ptxstep::ptx
