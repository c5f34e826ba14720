#pragma once

#include <cstdint>
#include <vector>

#include "ptx/syntax/module.hpp"

namespace ptxstep::ptx {

/// The instructions from `begin` up to `end`. The block that starts after the last one is empty.
struct BasicBlock {
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
  bool falls_through = false;
  bool continues_previous = false;  ///< It always and only follows the block listed before it.
};

/// The blocks that the entry can reach. Each comes after all that lead to it, back edges aside, and
/// a loop comes whole before its exits. So lanes that always run the earliest block first meet
/// again as soon as they can. Branches to unknown labels are ignored.
std::vector<BasicBlock> ordered_blocks(const Body& body);

}  // namespace ptxstep::ptx
