#pragma once

#include "capture/guest/session.hpp"

namespace ptxstep {

/// A graph cannot be stopped between nodes, so this runs each node exactly once by itself, records
/// the chosen ones, and has the program's call launch an empty graph. If that is impossible, it
/// tells the user why, leaves the call unchanged and returns false.
bool run_graph_by_nodes(const DriverCall& call, const std::shared_ptr<GpuStream>& stream,
                        const Submission& submission);

}  // namespace ptxstep
