#include "check/rules/type_paths.hpp"

#include <algorithm>

namespace ptxstep::ptx {
namespace {

std::optional<Subobject> part_at(const DebugInfo& info, const Subobject& whole,
                                 std::uint64_t offset) {
  const DebugType& type = info.types[whole.type];
  const std::uint64_t within = offset - whole.begin;
  if (const std::uint64_t step = info.types[type.element].size;
      type.kind == DebugType::Kind::Array && step != 0) {
    return Subobject{{type.element, whole.name + "[]"}, offset - within % step};
  }
  const auto member = std::ranges::find_if(type.members, [&](const DebugType::Member& each) {
    const DebugType& held = info.types[each.type];
    const bool is_empty_base = each.name.empty() && held.members.empty();
    return within - each.offset < held.size && !is_empty_base;
  });
  if (type.kind != DebugType::Kind::Struct || member == type.members.end()) {
    return std::nullopt;
  }
  // An array of one element at a struct's end is the old way to write one of any length.
  const DebugType& held = info.types[member->type];
  const bool is_open_ended =
      member + 1 == type.members.end() && held.size == info.types[held.element].size;
  return Subobject{
      {member->type, member->name.empty() ? whole.name : whole.name + "." + member->name},
      whole.begin + member->offset,
      is_open_ended ? "" : member->name};
}

}  // namespace

std::vector<Subobject> path_to(const DebugInfo& info, const TypedObject& object,
                               std::uint64_t offset) {
  constexpr std::size_t max_depth = 64;
  std::vector<Subobject> path{{object}};
  while (path.size() < max_depth) {
    std::optional<Subobject> part = part_at(info, path.back(), offset);
    if (!part) {
      break;
    }
    path.push_back(std::move(*part));
  }
  return path;
}

}  // namespace ptxstep::ptx
