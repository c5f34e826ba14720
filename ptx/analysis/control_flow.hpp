#pragma once

#include <cstdint>
#include <vector>

#include "ptx/syntax/module.hpp"

namespace ptxstep::ptx {

/// The instructions from `begin` up to `end`. An empty block follows the body's last instruction.
struct BasicBlock {
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
  bool falls_through = false;
  bool continues_previous = false;  ///< It and the previous listed block always run together.
};

/// Returns the reachable blocks in reverse postorder, with each loop complete before its exits, so
/// lanes that always run the earliest block first reconverge as soon as they can. Branches to
/// unknown labels are ignored.
std::vector<BasicBlock> ordered_blocks(const Body& body);

}  // namespace ptxstep::ptx
