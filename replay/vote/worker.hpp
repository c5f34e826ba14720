#pragma once

#include "replay/vote/ballot.hpp"
#include "replay/vote/options.hpp"

namespace ptxstep::vote {

/// Does one task of a job: casts a ballot in `options.folder` for each of its devices that has no
/// finished one and that no other task has taken. Returns a line about each. A device that fails
/// is noted in the folder, and is no error.
std::vector<std::string> work_as_task(const fs::path& snapshot, const VoteOptions& options);

/// The GPU that "gpu" or "gpu:N" names, and nothing for "all", "auto" or "cpu". Throws InputError.
std::optional<std::uint64_t> chosen_gpu(const std::string& device);

}  // namespace ptxstep::vote
