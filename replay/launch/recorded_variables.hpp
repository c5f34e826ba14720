#pragma once

#include <memory>
#include <optional>
#include <string>

#include "snapshot/model/launch.hpp"

namespace ptxstep {

/// Returns a variable's initial value, or nothing if it is absent or initialised with addresses.
std::optional<Blob> initial_value(const std::shared_ptr<const Code>& code,
                                  const std::string& symbol);

/// Binds the variables that were recorded under `old_code` to those of the launch's new code.
/// Throws InputError if a variable has changed its size or type, or may have been renamed.
void carry_variables_over(Launch& launch, const std::shared_ptr<const Code>& old_code);

}  // namespace ptxstep
