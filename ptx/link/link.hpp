#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ptxstep::ptx {

/// Links the unit that defines `kernel` with the other `units` that it needs, into one module. A
/// unit that needs no other is returned unchanged, and undefined symbols stay external. Returns
/// nothing if no unit defines the kernel.
std::optional<std::string> link_for_kernel(const std::vector<std::string>& units,
                                           std::string_view kernel);

/// Links all the `units`, at least one, into one module. Throws InputError.
std::string link_all(const std::vector<std::string>& units);

}  // namespace ptxstep::ptx
