#pragma once

#include "replay/result/vote_result.hpp"
#include "report/html/page.hpp"

namespace ptxstep::html {

/// Returns a row for each host, with a cell for each of its voters. Hosts where anything is wrong
/// come first. Voters with no host, such as snapshots, have a row each.
std::vector<Json> fleet_rows(const VoteResult& vote);

}  // namespace ptxstep::html
