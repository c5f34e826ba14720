#pragma once

#include "investigate/step/source_pair.hpp"

// Delta debugging: it builds and runs the second source with some of its changes undone.

namespace ptxstep {

struct EditSearchResult {
  /// Those that must be undone to get the first source's result. None if both give the same.
  std::vector<std::size_t> changes;
  /// There are two, and either compiles without the other. In a larger set, some may be harmless.
  bool are_separate = false;
  bool is_exact = true;        ///< If not, the other changes still alter its rounding.
  bool is_slight = false;      ///< All the changes together do no more than rounding might.
  bool inputs_matter = false;  ///< The first source gives another result on the second's inputs.
};

/// Both sources get the second side's inputs, defines and options, so only their text differs.
/// `order` lists every change, the likeliest first. Nothing if they cannot be built or run here.
std::optional<EditSearchResult> search_edits(const Inquiry& inquiry, const SourcePair& sources,
                                             const SourceDiff& diff,
                                             const std::vector<std::size_t>& order, bool may_race);

}  // namespace ptxstep
