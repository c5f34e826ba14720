#pragma once

#include "replay/result/report.hpp"
#include "replay/vote/options.hpp"

namespace ptxstep::vote {

/// Whether the paths are one snapshot, which is then replayed. Anything else has results already.
bool needs_replay(const std::vector<fs::path>& paths);

/// Replays the snapshot on this machine's devices, or through Slurm, and tallies.
Report vote_by_replay(const fs::path& snapshot, const VoteOptions& options);

/// Tallies snapshots, folders of ballots, or the fingerprints of a job's ranks.
Report vote_among(const std::vector<fs::path>& paths, const VoteOptions& options);

}  // namespace ptxstep::vote
