#pragma once

#include <optional>

#include "ptx/exec/program/lowered_kernel.hpp"

// Steps from an object to the parts of it that lie at some offset.

namespace ptxstep::ptx {

/// An object of a source type, and how the source would name it.
struct TypedObject {
  DebugTypeId type = 0;
  std::string name;
};

/// A member or an element, at any depth.
struct Subobject : TypedObject {
  std::uint64_t begin = 0;  ///< From the start of the outermost object.
  std::string member{};     ///< Its own name, if it is a member whose size can be trusted.
};

/// The object and then its parts that hold the byte at `offset`, outermost first. It ends at a
/// union.
std::vector<Subobject> path_to(const DebugInfo& info, const TypedObject& object,
                               std::uint64_t offset);

}  // namespace ptxstep::ptx
