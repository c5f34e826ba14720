#include "snapshot/model/kernel_name.hpp"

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

KernelIndex::KernelIndex(std::vector<std::string> symbols) : symbols_(std::move(symbols)) {
  for (std::size_t i = 0; i < symbols_.size(); ++i) {
    const KernelName name = parse_kernel_name(symbols_[i]);
    const std::string unscoped = name.base + name.qualified.substr(name.scoped.size());
    // From the most exact to the least.
    const std::array forms{symbols_[i], name.signature, name.qualified,
                           name.scoped, unscoped,       name.base};
    for (std::size_t form = 0; form < forms.size(); ++form) {
      Matches& matches = by_name_[comparable_name(forms[form])];
      if (matches.symbols.empty() || form < matches.form) {
        matches = {form, {i}};
      } else if (form == matches.form) {
        matches.symbols.push_back(i);
      }
    }
  }
}

std::vector<std::string> KernelIndex::match(std::string_view wanted) const {
  if (wanted.starts_with("void ")) {
    wanted.remove_prefix(5);
  }
  std::vector<std::string> symbols;
  if (const auto found = by_name_.find(comparable_name(wanted)); found != by_name_.end()) {
    for (const std::size_t i : found->second.symbols) {
      symbols.push_back(symbols_[i]);
    }
  }
  return symbols;
}

}  // namespace ptxstep
