#include "harness/model/kernel_name.hpp"

#include <array>
#include <cstdlib>
#include <memory>

#include <cxxabi.h>

#include "base/text.hpp"

namespace ptxstep {
namespace {

std::string demangle(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) {
    return symbol;
  }
  const std::unique_ptr<char, void (*)(void*)> text(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
  return text ? text.get() : symbol;
}

/// The position of the bracket that the last character of `text` closes.
std::size_t opening_bracket(std::string_view text, char open, char close) {
  int depth = 0;
  for (std::size_t i = text.size(); i-- > 0;) {
    depth += text[i] == close ? 1 : 0;
    if (text[i] == open && --depth == 0) {
      return i;
    }
  }
  return text.size();
}

std::string comparable_name(std::string_view name) {
  std::string text = without(without(std::string(name), "(anonymous namespace)::"), " ");
  return text.starts_with("::") ? text.substr(2) : text;
}

}  // namespace

std::vector<std::string> split_arguments(std::string_view text) {
  std::vector<std::string> pieces;
  if (trim(text).empty()) {
    return pieces;
  }
  int depth = 0;
  std::size_t start = 0;
  for (std::size_t i = 0; i <= text.size(); ++i) {
    if (i == text.size() || (text[i] == ',' && depth == 0)) {
      pieces.emplace_back(trim(text.substr(start, i - start)));
      start = i + 1;
    } else if (contains("<([{", text.substr(i, 1))) {
      ++depth;
    } else if (contains(">)]}", text.substr(i, 1))) {
      --depth;
    }
  }
  return pieces;
}

KernelName parse_kernel_name(const std::string& symbol) {
  KernelName name;
  name.signature = demangle(symbol);
  if (name.signature.starts_with("void ")) {
    name.signature.erase(0, 5);
  }
  name.qualified = name.signature;
  if (name.signature.ends_with(')')) {
    const std::size_t open = opening_bracket(name.signature, '(', ')');
    name.qualified = name.signature.substr(0, open);
    if (open + 2 <= name.signature.size()) {
      name.parameter_types = split_arguments(
          std::string_view(name.signature).substr(open + 1, name.signature.size() - open - 2));
    }
  }
  name.scoped = name.qualified;
  if (name.qualified.ends_with('>')) {
    name.scoped.resize(opening_bracket(name.qualified, '<', '>'));
  }
  const std::size_t last_scope = name.scoped.rfind("::");
  name.base = name.scoped.substr(last_scope == std::string::npos ? 0 : last_scope + 2);
  return name;
}

std::string display_name(const std::string& symbol) {
  const KernelName name = parse_kernel_name(symbol);
  const bool too_long = name.qualified.size() > 100 && name.qualified != name.scoped;
  return too_long ? name.scoped + "<...>" : name.qualified;
}

std::vector<std::string> match_kernels(std::string_view wanted,
                                       const std::vector<std::string>& symbols) {
  if (wanted.starts_with("void ")) {
    wanted.remove_prefix(5);
  }
  const std::string key = comparable_name(wanted);
  // From the most exact form to the least; the first that matches anything wins.
  std::array<std::vector<std::string>, 6> matches;
  for (const std::string& symbol : symbols) {
    const KernelName name = parse_kernel_name(symbol);
    const std::string unscoped = name.base + name.qualified.substr(name.scoped.size());
    const std::array forms{symbol,      name.signature, name.qualified,
                           name.scoped, unscoped,       name.base};
    for (std::size_t form = 0; form < forms.size(); ++form) {
      if (comparable_name(forms[form]) == key) {
        matches[form].push_back(symbol);
      }
    }
  }
  for (const auto& found : matches) {
    if (!found.empty()) {
      return found;
    }
  }
  return {};
}

}  // namespace ptxstep
