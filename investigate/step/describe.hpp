#pragma once

#include "investigate/step/divergence.hpp"

namespace ptxstep {

/// Returns the finding for a divergence. Pass null for a side that has no timeline.
Finding describe_divergence(const Divergence& divergence, const Timeline* a, const Timeline* b);

/// Turns the finding into a divergence of class `kind`.
void set_cause(Finding& finding, DivergenceClass kind, const std::string& why);

/// Returns the step's line in the user's source or, failing that, the first line to use its result.
ptx::Origin origin_to_blame(const Timeline& side, EventRef at);

/// These two return one side's row of a finding, for a traced value or for untraced `bits`.
SideOfStep describe_side(const Timeline& side, ValueRef value);
SideOfStep describe_untraced_side(const std::string& label, std::uint64_t bits, ptx::Type type);

/// Returns a value's type. For untyped bits, the instruction that made or reads them decides.
ptx::Type type_to_show(const Timeline& side, ValueRef value);

/// Describes the steps that computed the event's operands or, with `of_address`, its address.
std::vector<Step> describe_steps_behind(const Timeline& side, EventRef at, const std::string& file,
                                        bool of_address);

}  // namespace ptxstep
