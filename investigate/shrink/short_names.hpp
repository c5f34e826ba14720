#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

namespace ptxstep::shrink {

bool has_source_extension(std::string_view path);

/// Names for files that say nothing of their folders. Two files never get the same one.
class ShortNames {
 public:
  const std::string& of(std::string_view path);
  /// `text` with each path that has been asked for replaced.
  std::string in(std::string text) const;

 private:
  std::map<std::string, std::string, std::less<>> names_;
  std::set<std::string> taken_;
};

}  // namespace ptxstep::shrink
