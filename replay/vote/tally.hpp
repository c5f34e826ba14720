#pragma once

#include <functional>

#include "replay/vote/ballot.hpp"
#include "replay/vote/determinism.hpp"

namespace ptxstep::vote {

/// A launch in which a voter has a result that others do not.
struct Split {
  Place place = 0;
  ResultId own = 0;
  ResultId other = 0;  ///< The majority's result, or in a tie that of another side.
  std::uint64_t runs = 0;
  std::uint64_t differing_runs = 0;
};

struct Standing {
  VoterVerdict verdict = VoterVerdict::Agrees;
  std::string reason;
  std::uint64_t agreeing_launches = 0;
  std::uint64_t differing_launches = 0;
  std::optional<Split> split;  ///< The first that its verdict rests on.
};

/// A launch whose results vary for a cause of its own, and so says nothing of any voter.
struct VaryingLaunch {
  Place place = 0;
  Determinism determinism;
  std::size_t results = 0;
};

struct Tally {
  std::vector<Standing> standings;  ///< One for each ballot.
  /// Set if the voters of the recording's model agree on another result than it has.
  std::optional<Standing> recording;
  std::vector<VaryingLaunch> varying;
  std::vector<Place> models_differ;
  std::vector<Place> unlike_recording;  ///< Where the recording is of no voter's model.
};

/// Voters are compared only with those for which this is the same.
std::string model_and_driver(const DeviceInfo& device);

/// Decides each ballot's verdict, by the rules in docs/vote.md. Each ballot must be of another
/// voter. `determinism` is asked only about launches whose results are disputed.
Tally tally_ballots(const Election& election, std::span<const Ballot> ballots,
                    const std::function<Determinism(Place)>& determinism);

}  // namespace ptxstep::vote
