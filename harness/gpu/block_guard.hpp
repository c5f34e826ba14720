#pragma once

#include <string>

#include "snapshot/model/launch.hpp"

namespace ptxstep {

/// Whether the launch's cut leaves out blocks that must not run.
bool needs_block_guard(const Launch& launch);

/// A GPU starts every block of a grid. In this PTX, those that the launch's cut leaves out end at
/// once. Its line numbers are as they were. Throws UnsupportedError if there is no PTX.
std::string ptx_for_kept_blocks(const Launch& launch);

}  // namespace ptxstep
