#pragma once

#include <cstdint>

#include "base/geometry.hpp"
#include "harness/spec/json_text.hpp"

// The parts of a launch shape, within the limits that every CUDA device has. A size is a number, a
// list of 1 to 3 numbers, or a string such as "4,2" or "4x2".

namespace ptxstep {

Dim3 read_grid_size(const JsonNode& node);
Dim3 read_block_size(const JsonNode& node);
Dim3 read_cluster_size(const JsonNode& node, const Dim3& grid);
std::uint32_t read_shared_bytes(const JsonNode& node);

}  // namespace ptxstep
