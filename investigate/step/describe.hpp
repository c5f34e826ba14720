#pragma once

#include "investigate/step/divergence.hpp"

namespace ptxstep {

/// The finding for a divergence. A side that has no timeline is null.
Finding describe_divergence(const Divergence& divergence, const Timeline* a, const Timeline* b);

/// Makes it a divergence of that class.
void set_cause(Finding& finding, DivergenceClass kind, const std::string& why);

/// The user's line for a step. For one that has none, it is the first line to use its result.
ptx::Origin origin_to_blame(const Timeline& side, EventRef at);

/// One side's row for a value, or for `bits` in its place.
SideOfStep describe_side(const Timeline& side, ValueRef value);
SideOfStep describe_untraced_side(const std::string& label, std::uint64_t bits, ptx::Type type);

/// The type that a value has, by what made it if its own instruction does not say.
ptx::Type type_to_show(const Timeline& side, ValueRef value);

/// How the event's operands, or its address, were computed.
std::vector<Step> describe_steps_behind(const Timeline& side, EventRef at, const std::string& file,
                                        bool of_address);

}  // namespace ptxstep
