#pragma once

#include <span>

#include "ptx/exec/machine/fault.hpp"

namespace ptxstep::ptx {

/// Who waits where, for a cluster in which no thread can go on.
Finding describe_deadlock(ClusterState& cluster);

/// A hang, at the first thread that could still run. It says what an observer knows of its polling.
Finding describe_hang(std::span<ClusterState* const> clusters, std::string_view how_it_is_known);

}  // namespace ptxstep::ptx
