#pragma once

#include "investigate/debug/expression.hpp"
#include "investigate/debug/sources.hpp"

namespace ptxstep::debug {

/// What the source says of a variable. PTX gives only its size.
struct Declaration {
  std::optional<ElementType> type;
  bool is_array = true;
  InnerExtents inner{};  ///< Left out unless all can be worked out.
};

/// Looks for the __shared__, __constant__ or __device__ variable of that name, which the
/// instruction `user` names. Macros are followed only in its extents.
Declaration find_declaration(std::string_view name, const MappedInstruction& user,
                             const Sources& sources, const Timeline& timeline);

}  // namespace ptxstep::debug
