#pragma once

#include <memory>
#include <optional>
#include <string>

#include "snapshot/model/launch.hpp"

namespace ptxstep {

/// What the code sets a variable to. Nothing if it lacks the variable, or that holds addresses.
std::optional<Blob> initial_value(const std::shared_ptr<const Code>& code,
                                  const std::string& symbol);

/// Binds the variables that were recorded under `old_code` to those of the launch's new code.
/// Throws InputError if one has changed its size, or may have been renamed.
void carry_variables_over(Launch& launch, const std::shared_ptr<const Code>& old_code);

}  // namespace ptxstep
