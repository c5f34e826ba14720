#pragma once

#include "investigate/step/divergence.hpp"
#include "investigate/step/pairing.hpp"

// Aligns the instructions with which two builds computed the same source value.

namespace ptxstep {

struct Alignment {
  /// The corresponding instructions of the two sides, the last instruction first.
  std::vector<EventRef> a;
  std::vector<EventRef> b;
  /// The pairs of corresponding inputs whose values differ.
  std::vector<std::pair<ValueRef, ValueRef>> differing_inputs;
  bool has_unmatched_input = false;
  /// One side reaches the other's result, and then applies the same step once more.
  bool is_extra_round = false;
};

/// Returns the value that `input` is a copy of, through moves, calls and the thread's stack.
ptx::TracedValue original_of(Timeline& side, std::uint64_t thread, ptx::TracedValue input);

/// Applies `original_of` to both inputs, unless they load different elements of a local array.
std::pair<ptx::TracedValue, ptx::TracedValue> originals_of(Pairing& sides, std::uint64_t thread_a,
                                                           ptx::TracedValue a,
                                                           std::uint64_t thread_b,
                                                           ptx::TracedValue b);

/// Requires that at least one of the two events is a computation.
Alignment align(Pairing& sides, ValueRef a, ValueRef b);

enum class Closeness : std::uint8_t {
  Near,   ///< As close as two approximations of one function.
  Rough,  ///< As close as the results of many roundings.
  Far,
};
Closeness closeness_of(const Pairing& sides, ValueRef a, ValueRef b);

/// Describes how the builds approximate these events' source lines differently, if they do.
std::optional<std::string> other_approximation(const Pairing& sides, const std::vector<EventRef>& a,
                                               const std::vector<EventRef>& b);

/// For inputs that differ only by rounding: whether the second side's instructions, run on the
/// first side's inputs, still miss the first side's result by more than contraction explains.
bool differ_given_same_inputs(Pairing& sides, ValueRef a, ValueRef b, const Alignment& alignment);

/// Whether both values are sums of the same floats, added in a different order.
bool is_reordered_sum(Pairing& sides, ValueRef a, ValueRef b);

/// Says why the aligned instructions give different results from the same inputs. `is_near` means
/// that their results, or the results of their source line, are Closeness::Near.
Divergence classify_builds(Pairing& sides, ValueRef a, ValueRef b, const Alignment& alignment,
                           bool is_near);

}  // namespace ptxstep
