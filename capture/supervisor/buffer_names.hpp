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
    const std::string name = parse_kernel_name(symbol).signature;
    const int uses = ++uses_[name];
    return uses == 1 ? name : fmt::format("{}.{}", name, uses);
  }

 private:
  std::map<std::string, int> uses_;
};

}  // namespace ptxstep
