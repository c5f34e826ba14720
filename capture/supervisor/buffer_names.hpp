#pragma once

#include <map>
#include <string>

#include <fmt/format.h>

#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {

/// Gives each of a program's allocations and variables a name of its own.
class BufferNames {
 public:
  /// `symbol` is empty for an allocation.
  std::string next(const std::string& symbol) {
    if (symbol.empty()) {
      std::string name;
      do {
        name = fmt::format("buf{}", uses_[""]++);
      } while (uses_[name]++ != 0);
      return name;
    }
    return distinct(parse_kernel_name(symbol).signature);
  }

  /// Adds a number to a name that has been given before.
  std::string distinct(const std::string& wanted) {
    std::string name = wanted;
    for (int uses = ++uses_[wanted]; uses != 1; uses = ++uses_[name]) {
      name = fmt::format("{}.{}", name, uses);
    }
    return name;
  }

 private:
  std::map<std::string, int> uses_;
};

}  // namespace ptxstep
