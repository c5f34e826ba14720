#include "capture/supervisor/kernel_filter.hpp"

#include <regex>

#include "base/error.hpp"
#include "base/text.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {

struct KernelFilter::Pattern {
  std::regex expression;
  /// Mangled names are full of stray letters, so they are searched only if the pattern has "_Z".
  bool is_for_mangled_names = false;
};

KernelFilter::KernelFilter(const std::string& pattern, std::string_view option) {
  try {
    pattern_ =
        std::make_shared<const Pattern>(Pattern{std::regex(pattern), contains(pattern, "_Z")});
  } catch (const std::regex_error& error) {
    throw InputError("{} {}: it is not a regular expression: {}", option, pattern, error.what());
  }
}

bool KernelFilter::is_found_in(const std::string& text) const {
  // std::regex recurses for each character.
  constexpr std::size_t longest_name = 4096;
  return std::regex_search(text.substr(0, longest_name), pattern_->expression);
}

bool KernelFilter::matches(const std::string& symbol) const {
  const KernelName name = parse_kernel_name(symbol);
  return is_found_in(name.base) || is_found_in(name.scoped) || is_found_in(name.qualified) ||
         (pattern_->is_for_mangled_names && is_found_in(symbol));
}

}  // namespace ptxstep
