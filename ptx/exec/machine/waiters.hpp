#pragma once

#include <span>

#include "ptx/exec/machine/fault.hpp"

namespace ptxstep::ptx {

/// Reports which threads wait where, for a cluster in which no thread can go on.
Finding describe_deadlock(ClusterState& cluster);

/// Reports a hang at the first runnable thread, with what an observer knows about its polling.
Finding describe_hang(std::span<ClusterState* const> clusters, std::string_view how_it_is_known);

}  // namespace ptxstep::ptx
