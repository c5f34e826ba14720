#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "harness/model/outcome.hpp"
#include "replay/views/bound_view.hpp"

namespace ptxstep {

/// A word of a launch's parameters that points into one of its buffers.
struct ParameterPointer {
  std::uint32_t position = 0;  ///< In the parameter bytes.
  BufferOffset target;
};

std::vector<ParameterPointer> parameter_pointers(const Launch& launch);

/// What a user means by `name`: a buffer, "argN" for what parameter N points to, or the name of a
/// pointer among the parameters.
std::optional<BufferOffset> find_named_buffer(const Launch& launch, std::string_view name);

/// Finds a sparse view's index buffers, as they are after `outcome`, or before the launch if null.
BufferLookup index_buffer_lookup(const Launch& launch, const Outcome* outcome);

}  // namespace ptxstep
