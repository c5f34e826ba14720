#pragma once

#include <string_view>

#include "ptx/exec/program/op.hpp"

namespace ptxstep::ptx {

/// A function that the driver supplies. Its op's `target` is a call site.
struct Builtin {
  std::string_view name;
  Handler handler = nullptr;
  std::size_t parameter_count = 0;
  bool needs_block_order = false;
  bool is_arbitrary = false;  ///< A GPU gives another result.
};

const Builtin* find_builtin(std::string_view name);

}  // namespace ptxstep::ptx
