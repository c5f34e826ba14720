#pragma once

#include "replay/result/report.hpp"

namespace ptxstep {

/// Where arrays share a buffer, nothing says where one ends. But the last few threads of a launch
/// that write a little way into what another pointer is then read through have probably overrun.
class OverrunSuspicions {
 public:
  /// For each launch in order, once it is the last in the report.
  void add(const std::vector<Footprint>& footprints, Report& report);

 private:
  struct Overrun {
    std::size_t place = 0;  ///< Of its launch in the report.
    Footprint footprint;
  };
  std::vector<Overrun> unproven_;
};

}  // namespace ptxstep
