#pragma once

#include "harness/launch/index_assert.hpp"
#include "snapshot/model/margin_writes.hpp"

namespace ptxstep {

/// Adds what the launch's tensors and margins show, whichever device ran it.
inline void add_tensor_findings(const Launch& launch, Outcome& outcome) {
  add_margin_writes(launch, outcome);
  for (Finding& finding : outcome.findings) {
    explain_index_assert(launch, finding);
  }
  if (outcome.fault) {
    explain_index_assert(launch, *outcome.fault);
  }
}

}  // namespace ptxstep
