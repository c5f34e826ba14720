#pragma once

#include <memory>
#include <string>

namespace ptxstep {

/// A regular expression that is searched for in kernels' names. An empty one matches all.
class KernelFilter {
 public:
  /// Throws InputError if the pattern is malformed.
  explicit KernelFilter(const std::string& pattern, std::string_view option = "--kernel");

  bool matches(const std::string& symbol) const;
  bool is_found_in(const std::string& text) const;

 private:
  struct Pattern;
  std::shared_ptr<const Pattern> pattern_;
};

}  // namespace ptxstep
