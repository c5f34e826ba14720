#pragma once

#include "harness/model/outcome.hpp"

namespace ptxstep {

/// An outcome's findings and its fault, each once, the first cause first.
inline std::vector<Finding> failures_of(const Outcome& outcome) {
  std::vector<Finding> findings = outcome.findings;
  if (outcome.fault && !outcome.lists_fault()) {
    findings.push_back(*outcome.fault);
  }
  return findings;
}

}  // namespace ptxstep
