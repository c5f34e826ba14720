#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace ptxstep::debug {

/// The symbol of the inlined function that each file and line belongs to, as far as the PTX says.
std::map<std::pair<std::uint64_t, std::uint32_t>, std::string> read_inlined_names(
    std::string_view ptx);

}  // namespace ptxstep::debug
