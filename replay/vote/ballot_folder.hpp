#pragma once

#include "replay/vote/ballot.hpp"

namespace ptxstep::vote {

/// The folder that workers on many hosts share. Each file has one writer and appears whole, by a
/// rename, so no worker waits for another and a kill leaves nothing half written.
class BallotFolder {
 public:
  /// Opens one that exists. Throws InputError.
  explicit BallotFolder(fs::path path);
  /// Creates it, or opens it if it is for the same launches. Throws InputError if it is not.
  BallotFolder(fs::path path, const Election& election);

  /// Whether the path is meant as such a folder, even if its election is lost.
  static bool is_one(const fs::path& path);

  const fs::path& path() const { return path_; }
  const Election& election() const { return election_; }

  /// These are in order of name.
  std::vector<fs::path> ballot_files() const;
  std::vector<fs::path> task_files() const;

  fs::path file_of(const Voter& voter) const;
  void write(const Ballot& ballot) const;
  void write(const TaskRecord& task) const;
  /// Keeps other tasks from testing the voter while the file is open. Nothing if one is doing so.
  std::optional<File> claim(const Voter& voter) const;

  /// A snapshot of one launch. It is named by its result, so voters that agree share it.
  fs::path snapshot_of(Place place, ResultId result) const;
  /// Does nothing if that result is there already, or the launch has too many.
  void keep(Place place, const RecordedLaunch& result, const Origin& origin) const;
  /// The launches that have a kept result, in order.
  std::vector<Place> places_with_results() const;
  /// Whether the result is kept, and no voter has begun to trace it.
  bool lacks_trace(Place place, ResultId result) const;
  /// Returns true to only one voter for each kept result, which is then to trace it.
  bool claim_trace(Place place, ResultId result) const;
  /// Replaces a kept result once a trace has been added to it.
  void keep_again(Place place, const RecordedLaunch& result, const Origin& origin) const;
  /// The SM that each block ran on, in a run that gave the result.
  void keep_multiprocessors(Place place, ResultId result, const Blob& of_blocks) const;
  fs::path multiprocessors_of(Place place, ResultId result) const;

 private:
  fs::path path_;
  Election election_;
};

}  // namespace ptxstep::vote
