#pragma once

#include "investigate/step/source/source_diff.hpp"

namespace ptxstep {

/// Returns the changes that algebra does not show to be harmless. A harmless change commutes or
/// regroups operands, names a subexpression, moves a statement past independent ones, or the like.
/// It can still change how a result is rounded.
std::set<std::size_t> substantive_changes(const SourceDiff& diff);

bool keeps_numbers(const SourceDiff& diff, const SourceChange& change);
/// Whether the change keeps every operand and operator, as a switch to a faster function or
/// division does.
bool changes_only_calls(const SourceDiff& diff, const SourceChange& change);

}  // namespace ptxstep
