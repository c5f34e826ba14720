#pragma once

#include <set>

#include "replay/vote/ballot_folder.hpp"

namespace ptxstep::vote {

/// Everyone who should have voted, each once. Those who did not have a ballot with only a problem.
class Roll {
 public:
  explicit Roll(const Election& election) : election_(election) {}

  /// Adds the folder's voters, in order of host. It must be for the same launches.
  void add(const BallotFolder& folder);
  void add(Ballot ballot);
  /// Makes a problem of any ballot that has fewer runs of each launch.
  void require_runs(std::uint64_t repeat);
  /// Adds the tasks that left no ballot, and blanks up to the number of voters that is expected.
  void close(std::uint64_t expected_voters);

  const std::vector<Ballot>& ballots() const { return ballots_; }
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  Ballot read(const fs::path& file) const;
  void add_absent(std::string name, std::string host, std::string problem);
  static void merge(Ballot& known, const Ballot& other);
  void add_missing_gpus();
  std::size_t add_silent_hosts();
  void find_hosts_of_unread_ballots();

  const Election& election_;
  std::vector<Ballot> ballots_;
  /// Indices of `ballots_`, by a voter's identity and its model.
  std::map<std::pair<std::string, std::string>, std::size_t> places_;
  std::set<std::string> files_;  ///< The names of the ballots in all the folders.
  std::set<std::pair<std::size_t, std::uint64_t>> merged_;  ///< Voters, with ballots' serials.
  std::map<std::string, TaskRecord> tasks_;                 ///< By seat.
  std::vector<std::string> notes_;
};

}  // namespace ptxstep::vote
