#pragma once

#include "investigate/step/first_differences.hpp"
#include "investigate/step/source_pair.hpp"

// Infers from the traces which line changed, for when the source cannot be rebuilt to test that.

namespace ptxstep {

SourceLine place_of_site(const Pairing& sides, bool in_b, const ptx::Origin& origin);

/// Returns the changes that can explain the differing steps, the likeliest first. They are on the
/// steps' lines, or on lines that the steps depend on. A single result is conclusive.
std::vector<SourceChange> changes_behind(const Pairing& sides, const FirstDifferences& found,
                                         const SourcePair& sources, const SourceDiff& diff,
                                         const std::vector<SourceChange>& changes);

/// Returns the changes, plus the new definitions that they use. Undoing a use leaves its definition
/// dead, so the search omits the definition, though the mistake may be there.
std::vector<SourceChange> with_new_definitions(const SourceDiff& diff,
                                               std::vector<SourceChange> changes);

/// The statements that use a macro which the builds define differently.
std::vector<SourceChange> uses_of_changed_defines(const SourceDiff& diff, const Source& a,
                                                  const Source& b);

/// Returns the first use of a changed macro on a line with an approximate instruction, if the
/// builds' options differ too. There the macro's effect cannot be told from the options'.
std::optional<SourceLine> approximated_use_of_changed_define(const Inquiry& inquiry,
                                                             const Pairing& sides);

/// Returns the lines that may have changed, the likeliest first, without using the sources. A
/// single result is conclusive.
std::vector<SourceLine> lines_behind(const Pairing& sides, const FirstDifferences& found);

}  // namespace ptxstep
