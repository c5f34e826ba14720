#include "harness/launch/loose_kernel_names.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/element_type.hpp"
#include "base/text.hpp"
#include "harness/compile/source_text.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {
namespace {

/// A symbol does not say which namespaces are inline, so any may be left out.
bool has_scopes_in_order(const KernelName& full, const KernelName& wanted) {
  const auto scopes = split(full.scoped, ':');
  auto next = scopes.begin();
  for (const std::string_view scope : split(wanted.scoped, ':')) {
    if (!scope.empty()) {
      next = std::find(next, scopes.end(), trim(scope));
      if (next == scopes.end()) {
        return false;
      }
      ++next;
    }
  }
  return true;
}

std::string template_arguments_of(const KernelName& name) {
  return without(name.qualified.substr(name.scoped.size()), " ");
}

/// Returns one string for `const float* __restrict__ x`, `const float x[]` and `float const*`.
std::string comparable_parameter(std::string_view declaration) {
  std::string type(declaration.substr(0, declaration.find_first_of("=[")));
  type.resize(type.rfind(declared_name(type)));
  const auto stars = std::ranges::count(type, '*') + (contains(declaration, "[") ? 1 : 0);
  type.resize(std::min(type.size(), type.find('*')));

  std::vector<std::string> words;
  bool points_to_const = false;
  for (const std::string_view word : split(type, ' ')) {
    points_to_const |= word == "const" && stars != 0;
    if (!is_among(word, {"", "const", "volatile", "struct", "__grid_constant__"})) {
      words.push_back(without(std::string(word), "std::"));
    }
  }
  const auto element = parse_element_type(join(words, " "));
  return fmt::format("{} {} {}", element ? std::string(to_string(*element)) : join(words, ""),
                     points_to_const, stars);
}

}  // namespace

std::vector<std::string> match_kernels_loosely(const std::string& wanted,
                                               const std::vector<std::string>& symbols) {
  KernelName written = parse_kernel_name(wanted);
  if (written.parameter_types == std::vector<std::string>{"void"}) {
    written.parameter_types.clear();
  }
  std::vector<std::string> matches;
  for (const std::string& symbol : symbols) {
    const KernelName name = parse_kernel_name(symbol);
    if (name.base != trim(written.base) || !has_scopes_in_order(name, written)) {
      continue;
    }
    const bool arguments_fit = written.qualified == written.scoped ||
                               template_arguments_of(written) == template_arguments_of(name);
    // The symbol of an `extern "C"` kernel has no parameters to compare.
    const bool parameters_fit = written.signature == written.qualified ||
                                name.signature == name.qualified ||
                                std::ranges::equal(written.parameter_types, name.parameter_types,
                                                   {}, comparable_parameter, comparable_parameter);
    if (arguments_fit && parameters_fit) {
      matches.push_back(symbol);
    }
  }
  return matches;
}

}  // namespace ptxstep
