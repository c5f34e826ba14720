#pragma once

#include "harness/spec/spec.hpp"
#include "replay/diff/references.hpp"
#include "replay/launch/repeat.hpp"
#include "replay/result/report.hpp"
#include "replay/run/outputs.hpp"

namespace ptxstep {

struct RunSpecOptions {
  std::string name;  ///< The spec's name, which the snapshot records as its origin.
  std::uint64_t repeat = 1;
  OutputOptions outputs;
  References references;
  /// Stop before running this launch, after recording its inputs.
  std::optional<std::uint64_t> stop_at;
};

/// Compiles a spec's code, checks every launch, and only then runs them in order, up to the first
/// that faults.
Report run_spec(const Spec& spec, Device& device, const RunSpecOptions& options);

/// The report of a launch that has nothing to be compared with.
LaunchReport report_run(std::uint64_t number, const Launch& launch, const RepeatedOutcome& ran);

}  // namespace ptxstep
