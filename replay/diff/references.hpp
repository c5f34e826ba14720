#pragma once

// Comparing buffers with reference arrays: `diff SNAP NAME=FILE.npy` and `--expect`.

#include "replay/buffers/found_buffer.hpp"
#include "replay/diff/compare_launches.hpp"
#include "replay/diff/reference.hpp"

namespace ptxstep {

/// Compares each named buffer with its reference, after the last launch that changed the buffer.
class References {
 public:
  References() = default;
  References(const std::vector<Reference>& references, CompareOptions options);

  bool is_empty() const { return targets_.empty(); }

  /// Call this for each launch in order. A launch with no outcome may have changed any buffer.
  void observe(std::size_t number, const RecordedLaunch& recorded);
  void observe(const Snapshot& snapshot, LaunchRange launches);
  /// Throws InputError if a reference fits none of the observed buffers.
  void check() const;

  /// Makes the launch's references, and not its recording, the standard for its replay. Returns the
  /// recording with the replay's values in the elements that those references cover.
  RecordedLaunch take_over(std::size_t number, RecordedLaunch recorded, const Launch& launch,
                           const Outcome& replayed);
  /// Discards the recorded outcomes. Call it before a replay.
  void await_replay();

  /// Adds each comparison to its launch's report, or why it could not be made.
  void compare_in(Report& report) const;
  /// Compares a snapshot's recorded outputs without running it. The report lists only the launches
  /// that were compared, and a final fault.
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
