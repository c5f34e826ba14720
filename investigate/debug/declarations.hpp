#pragma once

#include "investigate/debug/expression.hpp"
#include "investigate/debug/sources.hpp"

namespace ptxstep::debug {

/// What the source says of a variable. PTX gives only its size.
struct Declaration {
  std::optional<ElementType> type;
  bool is_array = true;
  InnerExtents inner{};  ///< All zero unless every extent can be evaluated.
};

/// Finds the declaration of the __shared__, __constant__ or __device__ variable `name`, which the
/// instruction `user` refers to. Macros are expanded only in the array's extents.
Declaration find_declaration(std::string_view name, const MappedInstruction& user,
                             const Sources& sources, const Timeline& timeline);

}  // namespace ptxstep::debug
