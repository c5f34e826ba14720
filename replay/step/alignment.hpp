#pragma once

#include "replay/step/divergence.hpp"
#include "replay/step/pairing.hpp"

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

/// For two events that compute, or of which one does.
Alignment align(Pairing& sides, ValueRef a, ValueRef b);

/// Why the aligned instructions give different results from the same inputs. `line_is_close` says
/// whether the source line's own result is roughly the same on both sides.
Divergence classify_builds(Pairing& sides, ValueRef a, ValueRef b, const Alignment& alignment,
                           bool line_is_close);

}  // namespace ptxstep
