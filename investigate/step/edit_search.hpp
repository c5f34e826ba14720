#pragma once

#include "investigate/step/source_pair.hpp"

// Delta debugging: builds and runs the second source with some of its changes undone.

namespace ptxstep {

struct EditSearchResult {
  /// The changes to undo to get the first source's result. Empty if both give the same result.
  std::vector<std::size_t> changes;
  /// There are exactly two changes, and each compiles without the other. A larger set may include
  /// harmless changes.
  bool are_separate = false;
  bool is_exact = true;        ///< If false, the other changes still alter the rounding.
  bool is_slight = false;      ///< All the changes together do no more than rounding might.
  bool inputs_matter = false;  ///< The first source gives another result on the second's inputs.
};

/// Both sources get the second side's inputs, defines and options, so only their text differs.
/// `order` lists every change, likeliest first. Returns nothing if building or running fails here.
std::optional<EditSearchResult> search_edits(const Inquiry& inquiry, const SourcePair& sources,
                                             const SourceDiff& diff,
                                             const std::vector<std::size_t>& order, bool may_race);

}  // namespace ptxstep
