#pragma once

#include "investigate/step/divergence.hpp"
#include "investigate/step/pairing.hpp"

// Lines up the ways in which two builds computed one value.

namespace ptxstep {

struct Alignment {
  /// The instructions of each that stand for those of the other, the last first.
  std::vector<EventRef> a;
  std::vector<EventRef> b;
  /// What goes into them, where that corresponds and differs.
  std::vector<std::pair<ValueRef, ValueRef>> differing_inputs;
  bool has_unmatched_input = false;
  /// One side has the other's result already, and does the same step to it once more.
  bool is_extra_round = false;
};

/// The value that an input is a copy of, through moves, calls and the thread's stack.
ptx::TracedValue original_of(Timeline& side, std::uint64_t thread, ptx::TracedValue input);

/// The same for an input of each side, except where they are different elements of a local array.
std::pair<ptx::TracedValue, ptx::TracedValue> originals_of(Pairing& sides, std::uint64_t thread_a,
                                                           ptx::TracedValue a,
                                                           std::uint64_t thread_b,
                                                           ptx::TracedValue b);

/// For two events that compute, or of which one does.
Alignment align(Pairing& sides, ValueRef a, ValueRef b);

enum class Closeness : std::uint8_t {
  Near,   ///< As two approximations of one function are.
  Rough,  ///< As the results of many roundings may be.
  Far,
};
Closeness closeness_of(const Pairing& sides, ValueRef a, ValueRef b);

/// How the builds approximate the source lines of these events differently, if they do.
std::optional<std::string> other_approximation(const Pairing& sides, const std::vector<EventRef>& a,
                                               const std::vector<EventRef>& b);

/// Where the inputs differ only by rounding: whether the second side's instructions, given the
/// first side's inputs, would still miss its result by more than fusing accounts for.
bool differ_given_same_inputs(Pairing& sides, ValueRef a, ValueRef b, const Alignment& alignment);

/// Whether both are sums of the same floats, bracketed differently.
bool is_reordered_sum(Pairing& sides, ValueRef a, ValueRef b);

/// Why the aligned instructions give different results from the same inputs. `is_near` says whether
/// their results are, or else those of their source line.
Divergence classify_builds(Pairing& sides, ValueRef a, ValueRef b, const Alignment& alignment,
                           bool is_near);

}  // namespace ptxstep
