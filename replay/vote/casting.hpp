#pragma once

#include "replay/vote/ballot_folder.hpp"
#include "replay/vote/options.hpp"

namespace ptxstep::vote {

/// Told of each run or batch of runs, with how many launches are done.
using Heartbeat = std::function<void(std::uint64_t)>;

/// The launches in which the voter matches the recording and others do not, and nobody has traced
/// that result.
std::vector<Place> places_to_trace(const Ballot& ballot, const BallotFolder& folder);

/// Adds to the ballot the runs that it lacks, saving it as it goes, and keeps unexpected results in
/// the folder. What the device cannot do becomes the ballot's problem.
void cast_ballot(Ballot& ballot, const Snapshot& snapshot, Device& device,
                 const BallotFolder& folder, const VoteOptions& options,
                 const Heartbeat& heartbeat);

}  // namespace ptxstep::vote
