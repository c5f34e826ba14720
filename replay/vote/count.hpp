#pragma once

#include "replay/vote/odd_result.hpp"
#include "replay/vote/tally.hpp"

namespace ptxstep::vote {

/// Where a count finds what ballots only give digests of. Each returns nothing if it is gone.
struct Evidence {
  std::function<std::optional<Launch>(Place)> launch;
  /// The last argument is the ballot whose result it is, or null for any.
  std::function<std::optional<KeptResult>(Place, ResultId, const Ballot*)> result;
};

/// Tallies the ballots, and explains each verdict.
Report count_ballots(const Election& election, std::span<const Ballot> ballots,
                     const Evidence& evidence, const Tracing& tracing, const fs::path& folder = {});

}  // namespace ptxstep::vote
