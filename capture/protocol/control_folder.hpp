#pragma once

// `ptxstep capture` and its guests meet in a private temporary folder, which every process of the
// program can reach however it was started.

#include <string_view>

#include "base/files.hpp"
#include "capture/protocol/compilation_fields.hpp"

namespace ptxstep {

/// The environment variable for the `--nvtx` name. NVTX may load the guest long before CUDA starts.
constexpr const char* nvtx_range_variable = "PTXSTEP_CAPTURE_NVTX";

/// These throw SystemError.
File listen_in(const fs::path& control_folder);
File connect_to(const fs::path& control_folder);

}  // namespace ptxstep
