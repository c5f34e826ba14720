#pragma once

#include "base/text.hpp"
#include "snapshot/model/outcome.hpp"

namespace ptxstep {

/// Returns an outcome's findings and its fault, without duplicates, with the root cause first.
inline std::vector<Finding> failures_of(const Outcome& outcome) {
  std::vector<Finding> findings = outcome.findings;
  if (outcome.fault && !outcome.lists_fault()) {
    findings.push_back(*outcome.fault);
  }
  return findings;
}

/// Returns a finding that the host program caused, such as a graph's pointer into freed memory. No
/// replay reproduces it, and no change to the kernel fixes it.
inline std::optional<Finding> host_fault_in(const Outcome& outcome) {
  const auto found = std::ranges::find_if(outcome.findings, [](const Finding& finding) {
    // The only other out-of-bounds finding with no location is a GPU store that did not fault.
    return !finding.ptx_line && !finding.thread && finding.kind == FindingKind::OutOfBounds &&
           !contains(finding.message, "without faulting");
  });
  return found == outcome.findings.end() ? std::nullopt : std::optional(*found);
}

}  // namespace ptxstep
