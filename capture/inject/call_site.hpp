#pragma once

#include <string>
#include <vector>

namespace ptxstep {

/// Where the host is when it launches. Taking one is quick; naming its frames is left until needed.
class CallSite {
 public:
  /// Python's frames on a thread that runs CPython 3.12, and else the native ones.
  static CallSite here();

  /// The innermost first, without the driver's, CUPTI's and ptxstep's own.
  std::vector<std::string> frames() const;

 private:
  std::vector<void*> addresses_;
  std::string python_frames_;  ///< One on each line.
};

}  // namespace ptxstep
