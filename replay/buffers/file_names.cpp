#include "replay/buffers/file_names.hpp"

#include <algorithm>
#include <cctype>

namespace ptxstep {

std::string FileNames::take(std::string name) {
  constexpr std::size_t longest = 200;
  name.resize(std::min(name.size(), longest));
  std::ranges::replace_if(
      name,
      [](unsigned char c) { return c == '/' || c == '\\' || c == ':' || std::iscntrl(c) != 0; },
      '_');
  if (name.empty() || name.starts_with('.') || name.starts_with('-')) {
    name.insert(0, "_");
  }
  std::string unique = name;
  while (!times_asked_.emplace(unique, 1).second) {
    const std::size_t times = times_asked_[name]++;
    unique = name + "_" + (times == 1 ? "" : std::to_string(times));
  }
  return unique;
}

}  // namespace ptxstep
