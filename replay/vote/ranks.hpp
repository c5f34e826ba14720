#pragma once

#include <deque>

#include "replay/result/report.hpp"
#include "replay/vote/options.hpp"

namespace ptxstep::vote {

/// Takes the fingerprints of one job's ranks, and finds the first output that should be the same on
/// all of them and is not. docs/vote.md says which outputs should be.
Report vote_among_ranks(const std::deque<Snapshot>& ranks, const VoteOptions& options);

}  // namespace ptxstep::vote
