#pragma once

// The parts of a report that only one command fills in. Long lists are cut short unless `all` is
// set.

#include "replay/result/report.hpp"
#include "snapshot/model/json.hpp"

namespace ptxstep {

/// The table, the notes and then the verdict.
std::string sweep_text(const Report& report, bool all);
void add_sweep_json(const Report& report, Json& json);

/// The failure, what remains and then the sizes.
std::string shrink_text(const Report& report, bool all);
void add_shrink_json(const Report& report, Json& json);

struct VoterReport;

/// The voters, each one that differs in full, and then the nodes to drain.
std::string vote_text(const Report& report, bool all);
void add_vote_json(const Report& report, Json& json);
/// "7 voters agree, 1 transient, on 12 launches".
std::string describe_vote(const VoteResult& vote);
/// What identifies the voter, and how it differs, as labels and values.
std::vector<std::pair<std::string, std::string>> facts_of_voter(const VoterReport& voter);

}  // namespace ptxstep
