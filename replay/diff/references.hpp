#pragma once

// Comparing buffers with reference arrays: `diff SNAP NAME=FILE.npy` and `--expect`.

#include "replay/buffers/found_buffer.hpp"
#include "replay/diff/compare_launches.hpp"

namespace ptxstep {

struct Reference {
  std::string name;  ///< As `show` takes it.
  fs::path file;
};

/// "NAME=FILE.npy". Throws InputError.
Reference parse_reference(const std::string& text);

/// Each buffer is compared as the last launch that changed it left it.
class References {
 public:
  References() = default;
  References(const std::vector<Reference>& references, CompareOptions options);

  bool is_empty() const { return targets_.empty(); }

  /// Call it for each launch in turn. One with no outcome may have changed anything that it holds.
  void observe(std::size_t number, const RecordedLaunch& recorded);
  void observe(const Snapshot& snapshot, LaunchRange launches);
  /// Throws InputError for a reference that suits no buffer which was observed.
  void check() const;

  /// Has the references that belong to a launch judge its replay in place of its recording. Returns
  /// the recording, changed to agree with the replay wherever they do.
  RecordedLaunch take_over(std::size_t number, RecordedLaunch recorded, const Launch& launch,
                           const Outcome& replayed);
  /// Forgets what the recording did, before a replay.
  void await_replay();

  /// Adds each comparison to its launch's report, or why it could not be made.
  void compare_in(Report& report) const;
  /// The same for a snapshot that is not run: the launches that were compared are all it lists.
  Report diff(const Snapshot& snapshot, LaunchRange launches);

 private:
  struct Target {
    Reference reference;
    std::optional<FoundBuffer> found;
  };

  void compare_in(LaunchReport& report, const Target& target) const;

  std::vector<Target> targets_;
  CompareOptions options_;
};

}  // namespace ptxstep
