#pragma once

#include "tests/stand_in/driver/streams.hpp"

namespace ptxstep::stand_in {

/// What an event's latest record stands for.
struct Event {
  Milestones work;
  std::shared_ptr<Clock::time_point> time;  ///< Null if it was not timed.
  std::shared_ptr<Capture> capture;
  std::vector<CUgraphNode> captured_ends;
  unsigned flags = 0;
};

using Events = Handles<CUevent, Event>;

}  // namespace ptxstep::stand_in
