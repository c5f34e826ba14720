#pragma once

#include <map>
#include <string>

namespace ptxstep {

/// Makes file names of a snapshot's names, which are a stranger's and must not lead out of a
/// folder.
class FileNames {
 public:
  /// No two calls give the same name.
  std::string take(std::string name);

 private:
  std::map<std::string, std::size_t> times_asked_;
};

}  // namespace ptxstep
