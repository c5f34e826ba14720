#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ptxstep::ptx {

/// One module for `kernel`, from separately compiled `units`: the unit that defines it, joined with
/// those that it needs. A unit that needs no other comes back unchanged, and what no unit defines
/// stays external. Empty if no unit defines the kernel.
std::optional<std::string> link_for_kernel(const std::vector<std::string>& units,
                                           std::string_view kernel);

/// One module of all the `units`, of which there must be some. Throws InputError.
std::string link_all(const std::vector<std::string>& units);

}  // namespace ptxstep::ptx
