#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace ptxstep::debug {

/// Maps each file number and line to the symbol of its inlined function, where the PTX names one.
std::map<std::pair<std::uint64_t, std::uint32_t>, std::string> read_inlined_names(
    std::string_view ptx);

}  // namespace ptxstep::debug
