#include "harness/launch/library_tags.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace ptxstep {
namespace {

struct VariableScope {
  std::vector<std::string_view> namespaces;  ///< The named ones, outermost first.
  bool has_internal_linkage = false;
};

/// Parses an Itanium ABI symbol, such as _ZN6thrust3seqE. nvcc puts names with internal linkage in
/// a namespace for each unit, and with -rdc gives the whole symbol a prefix.
VariableScope scope_of_variable(std::string_view symbol) {
  const std::size_t start = symbol.starts_with("__nv_static_") ? symbol.find("__ZN") + 1 : 0;
  if (!symbol.substr(start).starts_with("_ZN")) {
    return {};
  }
  VariableScope scope;
  for (std::string_view rest = symbol.substr(start + 3);;) {
    if (rest.starts_with('L')) {
      scope.has_internal_linkage = true;
      rest.remove_prefix(1);
    }
    const std::size_t digits = std::min(rest.find_first_not_of("0123456789"), rest.size());
    const auto length = parse_unsigned(rest.substr(0, digits));
    if (!length || *length > rest.size() - digits) {
      break;
    }
    const std::string_view name = rest.substr(digits, *length);
    rest.remove_prefix(digits + *length);
    if (name.starts_with("_INTERNAL_") || name.starts_with("_GLOBAL__N_")) {
      scope.has_internal_linkage = true;
    } else {
      scope.namespaces.push_back(name);
    }
  }
  // The last name is the variable's own.
  if (!scope.namespaces.empty()) {
    scope.namespaces.pop_back();
  }
  return scope;
}

/// Whether `outer::inner` is a library's internal namespace, in which no program declares anything.
/// This holds even if the library is wrapped in another namespace, as in PyTorch.
bool is_reserved_namespace(std::string_view outer, std::string_view inner) {
  return (outer == "cuda" && (inner == "std" || inner.starts_with("__"))) ||
         (outer == "thrust" && inner.starts_with("THRUST_")) ||
         (outer == "cub" && inner.starts_with("CUB_"));
}

}  // namespace

bool is_library_tag(const ptx::VariableInfo& variable) {
  if (variable.size != 1 || variable.is_scalar || !is_all_zero(variable.initial)) {
    return false;
  }
  const auto [namespaces, has_internal_linkage] = scope_of_variable(variable.name);
  return std::ranges::adjacent_find(namespaces, is_reserved_namespace) != namespaces.end() ||
         (has_internal_linkage && !namespaces.empty() &&
          is_among(namespaces.front(), {"cuda", "thrust", "cub", "cute"}));
}

bool is_library_table(const ptx::VariableInfo& variable) {
  return is_among(variable.name,
                  {"precalc_xorwow_matrix", "precalc_xorwow_offset_matrix", "mrg32k3aM1",
                   "mrg32k3aM2", "mrg32k3aM1SubSeq", "mrg32k3aM2SubSeq", "mrg32k3aM1Seq",
                   "mrg32k3aM2Seq", "__cr_lgamma_table"});
}

}  // namespace ptxstep
