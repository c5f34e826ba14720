#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "harness/launch/pointer_types.hpp"
#include "replay/views/bound_view.hpp"
#include "snapshot/model/outcome.hpp"

namespace ptxstep {

/// Finds the buffer that a user means by `name`: a buffer's name, "argN" for the target of
/// parameter N, or the name of a pointer among the parameters.
std::optional<BufferOffset> find_named_buffer(const Launch& launch, std::string_view name);

/// Finds a sparse view's index buffers, as they are after `outcome`, or before the launch if null.
BufferLookup index_buffer_lookup(const Launch& launch, const Outcome* outcome);

}  // namespace ptxstep
