#pragma once

// Reads the texts with which XLA labels its work for profilers.

#include <optional>
#include <string_view>
#include <vector>

#include "snapshot/model/operator.hpp"

namespace ptxstep {

/// The value of `key` in a title such as "Thunk:#name=mul,hlo_op=fusion.1#", or an empty string.
std::string_view field_of_title(std::string_view title, std::string_view key);

/// The tensors of a fusion, with no addresses, in the order in which its kernel takes them: the
/// operands and then the results. `called` is the fused computation. Returns none for any other
/// instruction, for a fusion that a library runs, and if a shape is not a plain array of numbers.
std::vector<Tensor> tensors_of_fusion(std::string_view instruction, std::string_view called);

/// The Python stack at which an instruction was traced, innermost first. `common` has the frames
/// that its whole module shares, and `own` is a tree of the rest, whose last branch is taken.
std::vector<HostLine> traced_stack(std::string_view common, std::string_view own);

}  // namespace ptxstep
