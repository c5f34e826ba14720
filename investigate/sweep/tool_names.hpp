#pragma once

#include <set>
#include <string>

#include "base/files.hpp"

namespace ptxstep::sweep {

/// Gives tools unique names. Two tools of the same version are told apart by their paths.
class ToolNames {
 public:
  /// Returns the name to use, or "" if the name is taken both with and without this path.
  std::string add(std::string name, const fs::path& path) {
    if (!names_.insert(name).second) {
      name += " at " + path.string();
      return names_.insert(name).second ? name : "";
    }
    return name;
  }

 private:
  std::set<std::string> names_;
};

}  // namespace ptxstep::sweep
