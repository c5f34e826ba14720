#pragma once

#include "snapshot/format/snapshot.hpp"
#include "snapshot/model/cut.hpp"

namespace ptxstep::shrink {

/// All that a snapshot discloses, read from the snapshot itself.
struct Remains {
  struct OfLaunch {
    RecordedLaunch recorded;
    RangeSet inputs;   ///< The addresses that hold the program's data.
    RangeSet outputs;  ///< Those at which its outcome changes memory.
  };

  Origin origin;
  std::vector<OfLaunch> launches;
  std::vector<std::shared_ptr<const Code>> codes;
  std::vector<std::string> paths;  ///< Of the files that the code came from.
};

Remains list_remains(const Snapshot& snapshot);

}  // namespace ptxstep::shrink
