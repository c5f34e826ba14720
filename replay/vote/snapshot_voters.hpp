#pragma once

#include <deque>

#include "replay/result/report.hpp"
#include "replay/vote/options.hpp"

namespace ptxstep::vote {

/// Each snapshot votes with the results that it recorded. Their buffers may lie at other addresses.
/// Throws InputError if their launches differ in a way that no earlier result explains.
Report vote_among_snapshots(const std::deque<Snapshot>& snapshots, const VoteOptions& options);

}  // namespace ptxstep::vote
