#pragma once

#include "capture/guest/marks.hpp"

namespace ptxstep {

/// The state needed to report a fault or a hang in launches that nothing waited for.
struct IncidentSources {
  SupervisorLink& link;
  const File& window;
  MemoryMap& memory;
  const LaunchDescriber& describer;
  const EventLog& log;
};

/// Reports a fault or a hang, and gives the supervisor access to the program's memory. Returns the
/// supervisor's reply, which comes once it has saved what it needs.
Json report_incident(const IncidentSources& sources, const Finding& finding,
                     const std::vector<MarkedBatch>& batches);

}  // namespace ptxstep
