#pragma once

#include "replay/result/report.hpp"

namespace ptxstep {

/// Reports probable overruns between arrays that share a buffer, where their bounds are unknown.
/// The sign is that a launch's last threads write a little way into an array that is then read
/// through another pointer.
class OverrunSuspicions {
 public:
  /// Call this for each launch in order, right after adding the launch to `report`.
  void add(const std::vector<Footprint>& footprints, Report& report);

 private:
  struct Overrun {
    std::size_t place = 0;  ///< The index of its launch in the report.
    Footprint footprint;
  };
  std::vector<Overrun> unproven_;
};

}  // namespace ptxstep
