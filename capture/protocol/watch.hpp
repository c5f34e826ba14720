#pragma once

#include <cstdint>

#include "snapshot/model/launch_range.hpp"

namespace ptxstep {

struct Triggers {
  bool fault = false;
  bool nan = false;
  bool hang = false;
  bool inf = false;

  bool looks_at_values() const { return nan || inf; }
  bool any() const { return fault || hang || looks_at_values(); }
};

/// The part of capture's options that a guest acts on.
struct Watch {
  bool needs_kernel_name = false;
  bool needs_nvtx_range = false;
  bool needs_profiler_range = false;
  LaunchRange launches;  ///< Counts only the launches that pass the other filters.
  Triggers triggers;
  std::uint64_t history = 0;  ///< How many launches to keep before the one that fires a trigger.
  double timeout_seconds = 60;
  bool fingerprints = false;
  /// Whether the GPU scans what each operator wrote. The guest sets this if it knows the operators.
  bool scans = false;

  bool follows_operators() const { return scans || fingerprints; }
  bool chooses_by_name_alone() const {
    return !needs_nvtx_range && !needs_profiler_range && launches.is_everything();
  }
  /// Whether launches run unhindered, and memory is saved only once one has faulted or hung.
  bool is_post_mortem() const {
    return triggers.any() && (scans || !triggers.looks_at_values()) && history == 0;
  }
};

}  // namespace ptxstep
