#pragma once

#include "investigate/step/divergence.hpp"
#include "investigate/step/inquiry.hpp"
#include "investigate/step/pairing.hpp"

namespace ptxstep {

/// The results of tracing two builds. All fields are empty if they could not be traced.
struct TraceEvidence {
  Pairing* sides = nullptr;
  std::optional<Divergence> first;      ///< The likeliest divergence that the walk found.
  std::optional<std::uint64_t> thread;  ///< A thread of a block in which the builds differ.
};

/// A compiler folds, hoists and merges lines, so the first instruction that differs is often not on
/// the line that was edited. Returns a finding for that line, or one for each candidate. Returns no
/// findings if the walk's divergence needs no correction.
std::vector<Finding> blame_edit(Inquiry& inquiry, const TraceEvidence& evidence);

}  // namespace ptxstep
