#pragma once

#include <string>
#include <string_view>

#include "base/finding.hpp"
#include "snapshot/model/code.hpp"

namespace ptxstep {

/// Fills in a failed assert's source line, thread and condition from what the driver printed.
void add_assert_details(Finding& fault, std::string_view driver_output);

/// The newest PTX version that a driver for that CUDA takes, such as "9.0".
std::string newest_ptx_version(int driver_cuda);

/// Says that the code's PTX is newer than the driver, naming both versions.
std::string describe_version_gap(const Code& code, int driver_cuda, std::string_view driver_log);

}  // namespace ptxstep
