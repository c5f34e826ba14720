#pragma once

#include "capture/guest/marks.hpp"

namespace ptxstep {

/// What a guest has to hand when launches that nothing waited for go wrong.
struct IncidentSources {
  SupervisorLink& link;
  const File& window;
  MemoryMap& memory;
  const LaunchDescriber& describer;
  const EventLog& log;
};

/// Tells the supervisor of a fault or a hang, lets it at the program's memory, and returns its
/// reply once it has saved what it needs.
Json report_incident(const IncidentSources& sources, const Finding& finding,
                     const std::vector<MarkedBatch>& batches);

}  // namespace ptxstep
