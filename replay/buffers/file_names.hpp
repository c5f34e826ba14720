#pragma once

#include <map>
#include <string>

namespace ptxstep {

/// Turns the names in a snapshot into file names. They are untrusted, and must not escape the
/// output folder.
class FileNames {
 public:
  /// No two calls give the same name.
  std::string take(std::string name);

 private:
  std::map<std::string, std::size_t> times_asked_;
};

}  // namespace ptxstep
