#pragma once

#include <optional>
#include <span>

#include "ptx/analysis/simplified_body.hpp"

namespace ptxstep::ptx {

/// Returns the predicate's value if it is a known constant.
std::optional<bool> truth_of(const SourceValue& predicate);

/// If ptxas removes the instruction as an identity, such as x * 1, returns the value it copies.
std::optional<SourceValue> copied_value(const Body& body, const Instruction& instruction,
                                        std::span<const SourceValue> sources);

}  // namespace ptxstep::ptx
