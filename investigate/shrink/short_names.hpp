#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

namespace ptxstep::shrink {

bool has_source_extension(std::string_view path);

/// Gives files names that do not reveal their folders. Two files never get the same name.
class ShortNames {
 public:
  const std::string& of(std::string_view path);
  /// Returns `text` with every path that was passed to `of` replaced by its short name.
  std::string in(std::string text) const;

 private:
  std::map<std::string, std::string, std::less<>> names_;
  std::set<std::string> taken_;
};

}  // namespace ptxstep::shrink
