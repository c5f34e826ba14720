#pragma once

#include "investigate/step/source/source_diff.hpp"

namespace ptxstep {

/// The changes that algebra does not show to be harmless. The others commute or bracket operands,
/// name a part of an expression, move a statement past independent ones, and so on. Those can still
/// change how a result is rounded.
std::set<std::size_t> substantive_changes(const SourceDiff& diff);

bool keeps_numbers(const SourceDiff& diff, const SourceChange& change);
/// Whether it keeps every operand and operator, as a change to a faster function or division does.
bool changes_only_calls(const SourceDiff& diff, const SourceChange& change);

}  // namespace ptxstep
