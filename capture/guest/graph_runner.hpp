#pragma once

#include "capture/guest/session.hpp"

namespace ptxstep {

/// A graph cannot be stopped between its nodes. So this runs them one by one, recording the chosen
/// ones, and gives the program's call an empty graph to launch. Each node takes effect exactly
/// once. If that cannot be done it says why, leaves the call alone, and returns false.
bool run_graph_by_nodes(const DriverCall& call, const std::shared_ptr<GpuStream>& stream,
                        const Submission& submission);

}  // namespace ptxstep
