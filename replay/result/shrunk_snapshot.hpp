#pragma once

#include "snapshot/format/snapshot.hpp"
#include "snapshot/model/cut.hpp"

namespace ptxstep {

/// All that a snapshot discloses, read from the snapshot itself.
struct Remains {
  struct OfLaunch {
    RecordedLaunch recorded;
    RangeSet inputs;   ///< The addresses that hold the program's data.
    RangeSet outputs;  ///< The addresses that the launch's outcome changes.
  };

  Origin origin;
  std::vector<OfLaunch> launches;
  std::vector<std::shared_ptr<const Code>> codes;
  std::vector<std::string> paths;  ///< Of the files that the code came from.
};

/// What `shrink` adds to a report, whose one finding is the failure that was kept.
struct ShrunkSnapshot {
  Remains remains;
  bool needs_checkers = false;
  bool is_redacted = false;
  std::vector<std::size_t> kept_launches;  ///< By their numbers in the whole snapshot.
  std::uint64_t launches_before = 0;
  std::uint64_t bytes_before = 0;
  std::uint64_t bytes = 0;
  std::uint64_t runs = 0;
};

}  // namespace ptxstep
