#pragma once

// An elementwise operator cannot overflow on finite inputs that are small enough. A scan that knows
// a bound on the inputs then has no need to read the outputs.

#include <optional>

#include "capture/frameworks/common/operator_record.hpp"
#include "capture/scan/scan_kernel.hpp"

namespace ptxstep {

/// Every finite value of the floating-point type is at most 2 to this power.
std::uint32_t max_exponent_of(ElementType type);

/// Nothing unless the operator is one of PyTorch's own whose outputs follow such a rule.
std::optional<Growth> growth_of(const OperatorRecord& record);

}  // namespace ptxstep
