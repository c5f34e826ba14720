#pragma once

#include <optional>
#include <span>

#include "ptx/analysis/simplified_body.hpp"

namespace ptxstep::ptx {

/// Whether a predicate is known to be true, or known to be false.
std::optional<bool> truth_of(const SourceValue& predicate);

/// The value that the instruction hands on, if it is one of the identities that ptxas removes.
std::optional<SourceValue> copied_value(const Body& body, const Instruction& instruction,
                                        std::span<const SourceValue> sources);

}  // namespace ptxstep::ptx
