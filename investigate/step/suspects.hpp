#pragma once

#include "investigate/step/first_differences.hpp"
#include "investigate/step/source_pair.hpp"

// What the traces say of which line changed, where that cannot be tried by building again.

namespace ptxstep {

SourceLine place_of_site(const Pairing& sides, bool in_b, const ptx::Origin& origin);

/// Those of the changes that can account for the steps that differ, the likeliest first: they are
/// on their lines, or on lines that those depend on. One is an answer.
std::vector<SourceChange> changes_behind(const Pairing& sides, const FirstDifferences& found,
                                         const SourcePair& sources, const SourceDiff& diff,
                                         const std::vector<SourceChange>& changes);

/// The changes, and the new definitions that they use. To undo a use leaves its definition dead, so
/// a search does not ask for that, though the slip may be there.
std::vector<SourceChange> with_new_definitions(const SourceDiff& diff,
                                               std::vector<SourceChange> changes);

/// The statements that use a macro which the builds define differently.
std::vector<SourceChange> uses_of_changed_defines(const SourceDiff& diff, const Source& a,
                                                  const Source& b);

/// The first use of such a macro on a line with an approximate instruction, if the builds' options
/// differ too. What the macro changes there cannot be told from what the options do.
std::optional<SourceLine> approximated_use_of_changed_define(const Inquiry& inquiry,
                                                             const Pairing& sides);

/// With no sources: the lines that may have changed, the likeliest first. One is an answer.
std::vector<SourceLine> lines_behind(const Pairing& sides, const FirstDifferences& found);

}  // namespace ptxstep
