#pragma once

// When two runs fail in the same way.

#include <map>

#include "snapshot/model/cut.hpp"
#include "snapshot/model/failures.hpp"

namespace ptxstep {

/// A launch that ran out of time was stopped at no particular place.
bool is_timeout(const Finding& finding);

/// The same kind, instruction, thread and element, as far as the device tells. Counts may differ.
bool is_same_failure(const Finding& a, const Finding& b);
bool has_failure(const std::vector<Finding>& findings, const Finding& wanted);

/// How often each kind of thing goes wrong at each PTX line, whichever threads it befalls.
using Sites = std::map<std::pair<FindingKind, std::uint32_t>, std::uint64_t>;
Sites sites_of(const std::vector<Finding>& findings);
bool adds_nothing_to(const Sites& known, const std::vector<Finding>& findings);

/// The numbers of the blocks that a finding names.
RangeSet blocks_named_by(const Finding& finding, const Dim3& grid);

}  // namespace ptxstep
