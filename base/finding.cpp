#include "base/finding.hpp"

#include "base/enum_names.hpp"

namespace ptxstep {
namespace {

constexpr EnumNames<FindingKind, 11> finding_kind_names{
    {"difference", "divergence", "out-of-bounds", "misaligned", "uninitialized", "race", "barrier",
     "hang", "assert", "nan", "trap"}};

}  // namespace

std::string_view to_string(FindingKind kind) { return finding_kind_names.name(kind); }

std::optional<FindingKind> parse_finding_kind(std::string_view name) {
  return finding_kind_names.parse(name);
}

}  // namespace ptxstep
