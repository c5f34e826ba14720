#pragma once

#include "investigate/step/divergence.hpp"

// Checks one side's step against its PTX, using the operands that the side recorded.

namespace ptxstep {

struct Judgement {
  DivergenceClass kind = DivergenceClass::Unexplained;
  std::uint16_t index = 0;    ///< The index of the result that differs from `literal`.
  std::uint64_t literal = 0;  ///< The CPU's value for that result, with nothing fused.
};

/// Checks a computation. Returns nothing if its results are exactly what the PTX gives.
std::optional<Judgement> judge_computation(Timeline& side, EventRef at);

/// Checks a shuffle or a collective, for which each lane of the warp has its own event.
std::optional<Judgement> judge_collective(Timeline& side, EventRef at);

/// Returns the event of each lane of the warp that took part in `at`, including `at` itself.
std::vector<EventRef> peers_of(const Timeline& side, EventRef at);

/// Returns a sentence on why the step's result is not exactly what the PTX gives.
std::string explain_judgement(const Timeline& side, EventRef at, const Judgement& judgement);

/// Returns the `mul` whose unrounded product `input` may be, if there is one.
std::optional<EventRef> product_behind(const Timeline& side, std::uint64_t thread,
                                       ptx::TracedValue input);

}  // namespace ptxstep
