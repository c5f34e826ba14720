#pragma once

#include <string>

#include "snapshot/model/launch.hpp"

namespace ptxstep {

/// Whether `shrink` removed blocks from the launch that must not run.
bool needs_block_guard(const Launch& launch);

/// A GPU starts every block of a grid, so this returns PTX in which the removed blocks exit at
/// once. Line numbers are unchanged. Throws UnsupportedError if there is no PTX.
std::string ptx_for_kept_blocks(const Launch& launch);

}  // namespace ptxstep
