#pragma once

#include <set>
#include <string>

#include "base/files.hpp"

namespace ptxstep::sweep {

/// Two tools of one version are told apart by where they are.
class ToolNames {
 public:
  /// Empty if that tool has been named twice already.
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
