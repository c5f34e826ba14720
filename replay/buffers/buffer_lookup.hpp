#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "harness/launch/pointer_types.hpp"
#include "replay/views/bound_view.hpp"
#include "snapshot/model/outcome.hpp"

namespace ptxstep {

/// Finds the tensor that a user means by `name`, which is its own or its argument's. Null if the
/// launch does not reach it, or if a buffer has that name.
const Tensor* find_named_tensor(const Launch& launch, std::string_view name);

/// Finds the buffer that a user means by `name`: a buffer's name, a tensor's, "argN" for the target
/// of parameter N, or the name of a pointer among the parameters. A margin is never found.
std::optional<BufferOffset> find_named_buffer(const Launch& launch, std::string_view name);

/// The names of the launch's buffers and of the tensors in them.
std::vector<std::string> names_of_arrays(const Launch& launch);

/// Finds a sparse view's index buffers, as they are after `outcome`, or before the launch if null.
BufferLookup index_buffer_lookup(const Launch& launch, const Outcome* outcome);

}  // namespace ptxstep
