#pragma once

#include <algorithm>
#include <vector>

#include "base/finding.hpp"
#include "capture/supervisor/kernel_filter.hpp"

namespace ptxstep {

/// The expressions of `--ignore`. With none, nothing matches.
class IgnoreFilter {
 public:
  /// Throws InputError if a pattern is malformed.
  explicit IgnoreFilter(const std::vector<std::string>& patterns) {
    for (const std::string& pattern : patterns) {
      filters_.emplace_back(pattern, "--ignore");
    }
  }

  bool matches_kernel(const std::string& symbol) const {
    return std::ranges::any_of(filters_, [&](const auto& each) { return each.matches(symbol); });
  }

  /// Searches the operator's name, its module, and each of its lines as `file:line`.
  bool matches(const OperatorSite& site) const {
    std::vector<std::string> texts{site.name, site.module};
    for (const std::optional<HostLine>& line : {site.host, site.forward}) {
      texts.push_back(line ? fmt::format("{}:{}", line->file, line->line) : "");
    }
    return std::ranges::any_of(texts, [&](const std::string& text) {
      return !text.empty() && std::ranges::any_of(filters_, [&](const auto& each) {
        return each.is_found_in(text);
      });
    });
  }

 private:
  std::vector<KernelFilter> filters_;
};

}  // namespace ptxstep
