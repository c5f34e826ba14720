#pragma once

#include "harness/compile/nvrtc.hpp"

namespace ptxstep {

/// Builds the device code of a source that NVRTC cannot, such as a whole program. Returns nothing
/// if this machine has no nvcc. `architecture` is used unless the options name one.
std::optional<NvrtcResult> compile_with_nvcc(const Source& source, int architecture);

}  // namespace ptxstep
