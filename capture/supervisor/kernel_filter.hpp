#pragma once

#include <memory>
#include <string>

namespace ptxstep {

/// A regular expression that is searched for in kernels' names. An empty one matches all.
class KernelFilter {
 public:
  /// Throws InputError if the pattern is malformed.
  explicit KernelFilter(const std::string& pattern);

  bool matches(const std::string& symbol) const;

 private:
  struct Pattern;
  std::shared_ptr<const Pattern> pattern_;
};

}  // namespace ptxstep
