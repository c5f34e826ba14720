#pragma once

#include "investigate/step/divergence.hpp"

// Holds one side's step against what its PTX says, given the operands that the side itself had.

namespace ptxstep {

struct Judgement {
  DivergenceClass kind = DivergenceClass::Unexplained;
  std::uint16_t index = 0;    ///< Of the first result that is not the literal one.
  std::uint64_t literal = 0;  ///< What the CPU gives for it, with nothing fused.
};

/// For an event that computes. Nothing if its results are the literal ones.
std::optional<Judgement> judge_computation(Timeline& side, EventRef at);

/// For a shuffle or a collective, of which each lane of the warp has its own event.
std::optional<Judgement> judge_collective(Timeline& side, EventRef at);

/// The events with which the lanes of its warp took part, its own among them.
std::vector<EventRef> peers_of(const Timeline& side, EventRef at);

/// One sentence on a step that gave another result than the literal one.
std::string explain_judgement(const Timeline& side, EventRef at, const Judgement& judgement);

/// The `mul` whose unrounded product an input may be.
std::optional<EventRef> product_behind(const Timeline& side, std::uint64_t thread,
                                       ptx::TracedValue input);

}  // namespace ptxstep
