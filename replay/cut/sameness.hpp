#pragma once

// Decides whether two runs fail in the same way.

#include <map>

#include "snapshot/model/cut.hpp"
#include "snapshot/model/failures.hpp"

namespace ptxstep {

/// Whether the launch ran out of time. The place where such a launch stopped is arbitrary.
bool is_timeout(const Finding& finding);

/// Whether two findings have the same kind, instruction, thread and element, as far as the device
/// reports them. Their counts may differ.
bool is_same_failure(const Finding& a, const Finding& b);
bool has_failure(const std::vector<Finding>& findings, const Finding& wanted);

/// Counts the findings of each kind at each PTX line, over all threads.
using Sites = std::map<std::pair<FindingKind, std::uint32_t>, std::uint64_t>;
Sites sites_of(const std::vector<Finding>& findings);
bool adds_nothing_to(const Sites& known, const std::vector<Finding>& findings);

/// The numbers of the blocks that a finding names.
RangeSet blocks_named_by(const Finding& finding, const Dim3& grid);

}  // namespace ptxstep
