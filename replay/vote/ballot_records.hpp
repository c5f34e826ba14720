#pragma once

// The files of a folder of ballots. Each is one line of JSON with a checksum, as docs/vote.md says.

#include "replay/vote/ballot.hpp"

namespace ptxstep::vote {

std::string record_text(const Election& election);
std::string record_text(const Ballot& ballot);
std::string record_text(const TaskRecord& task);

// These throw InputError, naming the file, if it is damaged or comes from a later release.
Election read_election(const fs::path& path);
Ballot read_ballot(const fs::path& path);
TaskRecord read_task(const fs::path& path);

/// Sixteen hexadecimal digits.
std::string id_text(std::uint64_t id);

}  // namespace ptxstep::vote
