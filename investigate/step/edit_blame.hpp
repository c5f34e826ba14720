#pragma once

#include "investigate/step/divergence.hpp"
#include "investigate/step/inquiry.hpp"
#include "investigate/step/pairing.hpp"

namespace ptxstep {

/// What tracing two builds gave. It is all empty if they could not be traced.
struct TraceEvidence {
  Pairing* sides = nullptr;
  std::optional<Divergence> first;      ///< The walk's best account.
  std::optional<std::uint64_t> thread;  ///< Of a block in which the builds differ.
};

/// A compiler folds, hoists and merges lines, so the first instruction that differs is often not on
/// the line that was edited. This finds that line, or gives a finding for each candidate.
/// It gives none where the walk's account stands.
std::vector<Finding> blame_edit(Inquiry& inquiry, const TraceEvidence& evidence);

}  // namespace ptxstep
