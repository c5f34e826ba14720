#pragma once

#include "replay/vote/ballot_folder.hpp"
#include "replay/vote/options.hpp"

namespace ptxstep::vote {

enum class JobEnd : std::uint8_t { Finished, GivenUp, Interrupted };

/// These start workers, follow them through the folder, and cancel any that are left at the end.

/// One worker for each of `devices`, on this machine.
JobEnd run_local_job(const BallotFolder& folder, const fs::path& snapshot,
                     const std::vector<std::string>& devices, const VoteOptions& options);
/// Throws Error if srun ends before any task has begun.
JobEnd run_slurm_job(const BallotFolder& folder, const fs::path& snapshot,
                     const VoteOptions& options);

}  // namespace ptxstep::vote
